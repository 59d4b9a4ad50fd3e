# MCP's name for kubernetes.pool.flannel on a master. Masters and workers get the same states.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes.pool.flannel

{%- if 'flannel' in node.networks %}
# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.master.flannel:
  test.nop:
    - require:
      - kubernetes.pool.flannel
{%- endif %}
