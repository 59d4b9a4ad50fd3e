# MCP's name for kubernetes.pool.genie on a master. Masters and workers get the same states.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes.pool.genie

{%- if 'genie' in node.networks %}
# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.master.genie:
  test.nop:
    - require:
      - kubernetes.pool.genie
{%- endif %}
