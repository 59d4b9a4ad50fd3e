# What the pod networks share: their programs are installed, and the files of a network that is off are removed.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes._check
{%- if node.enabled %}
  - kubernetes._base

{{ salt['k8s_sls.states']('network', ['kubernetes.base'], 'shared') }}
{%- endif %}
