# A worker. On a minion whose pillar has no enabled kubernetes:pool, this does nothing.
{%- if 'k8s_loaded' in opts %}{% set node = salt['k8s_sls.node'](saltenv) %}
{%- else %}{% from 'kubernetes/map.jinja' import node with context %}{% endif %}

include:
  - kubernetes._check
{%- if node.pool %}
  - kubernetes._common
{%-   if node.images %}
  - kubernetes.pool.images
{%-   endif %}

# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.pool:
  test.nop:
    - require:
      - sls: kubernetes.pool.*
{%- endif %}
