# The container runtime and every pod network that the pillar enables.
# kubernetes._common lists the same itself, because each further sls makes every run slower.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes._check
{%- if node.enabled %}
  - kubernetes.pool.runtime
{%-   if node.cni %}
  - kubernetes._cni
{%-   endif %}
{%-   for network in node.networks %}
  - kubernetes.pool.{{ network }}
{%-   endfor %}
{%- endif %}
