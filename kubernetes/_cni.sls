# What the pod networks share: their programs are installed, and the files of a network that is off are removed.
{%- if 'k8s_node' not in opts %}{% include 'kubernetes/map.jinja' %}{% endif %}
{%- set node = opts['k8s_node'] %}

include:
  - kubernetes._check
{%- if node.enabled %}
  - kubernetes._base

{{ salt['k8s_sls.states']('network', ['kubernetes.base'], 'shared') }}
{%- endif %}
