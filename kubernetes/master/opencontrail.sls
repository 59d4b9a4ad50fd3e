# MCP's name for kubernetes.pool.opencontrail on a master. Masters and workers get the same states.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes.pool.opencontrail

{%- if 'opencontrail' in node.networks %}
# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.master.opencontrail:
  test.nop:
    - require:
      - kubernetes.pool.opencontrail
{%- endif %}
