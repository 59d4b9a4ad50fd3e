# Installs a cluster, adds nodes to it, or applies a change of configuration node by node.
# See docs/runbooks/upgrade.rst.
{%- set operation = 'deploy' %}
{% include 'kubernetes/orchestrate/rollout.jinja' %}
