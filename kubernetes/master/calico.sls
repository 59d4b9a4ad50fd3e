# MCP's name for kubernetes.pool.calico on a master. Masters and workers get the same states.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes.pool.calico

{%- if 'calico' in node.networks %}
# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.master.calico:
  test.nop:
    - require:
      - kubernetes.pool.calico
{%- endif %}
