# MCP's other name for kubernetes.control.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes.control

{%- if node.control %}
# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.control.cluster:
  test.nop:
    - require:
      - kubernetes.control
{%- endif %}
