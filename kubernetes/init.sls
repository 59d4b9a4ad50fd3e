# Everything that the pillar asks of this minion.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes._check
{%- for role in ['master', 'pool', 'control', 'client'] if node[role] %}
  - kubernetes.{{ role }}
{%- endfor %}

{%- if node.enabled %}
# Salt 3006 can require an sls only if it has a state of its own. This one names no role's own state,
# because a pipeline may exclude that.
kubernetes.node:
  test.nop:
    - require:
      - sls: kubernetes.pool.*
{%-   if node.master %}
      - sls: kubernetes.master.*
{%-   endif %}
{%- endif %}

{%- if node.services %}
# This is not in _check.sls, because Salt 3008 would then run it before each state that requires an sls.
kubernetes.succeeded:
  k8s_node.succeeded:
    - order: last
{%- endif %}
