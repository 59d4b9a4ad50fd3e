# Everything that the pillar asks of this minion.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes._check
{%- for role in ['master', 'pool', 'control', 'client'] if node.get(role) %}
  - kubernetes.{{ role }}
{%- endfor %}
