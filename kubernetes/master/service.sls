# MCP's name for the kubelet of a master. Masters and workers get the same states.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes.pool.service

{%- if node.enabled %}
# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.master.service:
  test.nop:
    - require:
      - kubernetes.kubelet*
{%- endif %}
