# Everything that masters and workers both have. It succeeds before any API server exists.
{%- if 'k8s_loaded' in opts %}{% set node = salt['k8s_sls.node'](saltenv) %}
{%- else %}{% from 'kubernetes/map.jinja' import node with context %}{% endif %}

include:
  - kubernetes._check
{%- if node.enabled %}
{%-   if node.virtlet_apparmor %}
  - kubernetes.pool.virtlet-apparmor
{%-   endif %}
  - kubernetes.pool.runtime
  - kubernetes._cni
{%-   for network in node.networks %}
  - kubernetes.pool.{{ network }}
{%-   endfor %}
  - kubernetes.pool.balancer
  - kubernetes.pool.service
  - kubernetes.pool.kube-proxy
  - kubernetes.pool.agent
{%- endif %}
