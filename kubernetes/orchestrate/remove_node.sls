# Runs k8s.remove_node. See docs/runbooks/remove-node.rst.
{%- from 'kubernetes/orchestrate/operation.jinja' import operation with context %}

{{ operation('remove_node') }}
