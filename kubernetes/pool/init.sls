# A worker. On a minion whose pillar has no enabled kubernetes:pool, this does nothing.
{%- from 'kubernetes/map.jinja' import node with context %}
{%- from node.macros import node_components %}

include:
  - kubernetes._check
{%- if node.pool %}
  {{ node_components(node) }}
{%-   if node.images %}
  - kubernetes.pool.images
{%-   endif %}

# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.pool:
  test.nop:
    - require:
      - sls: kubernetes.pool.*
{%- endif %}
