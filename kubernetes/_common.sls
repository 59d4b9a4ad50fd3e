# Everything that masters and workers both have. It succeeds before any API server exists.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes._check
{%- if node.enabled %}
{%-   if node.virtlet_apparmor %}
  - kubernetes.pool.virtlet-apparmor
{%-   endif %}
  - kubernetes.pool.runtime
{%-   if node.cni %}
  - kubernetes._cni
{%-   endif %}
{%-   for network in node.networks %}
  - kubernetes.pool.{{ network }}
{%-   endfor %}
  - kubernetes.pool.service
  - kubernetes.pool.kube-proxy
  - kubernetes.pool.agent
{%-   if node.exporter %}
  - kubernetes.pool.exporter
{%-   endif %}
{%- endif %}
