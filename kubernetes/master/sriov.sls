# MCP's name for kubernetes.pool.sriov on a master. Masters and workers get the same states.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes.pool.sriov

{%- if 'sriov' in node.networks %}
# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.master.sriov:
  test.nop:
    - require:
      - kubernetes.pool.sriov
{%- endif %}
