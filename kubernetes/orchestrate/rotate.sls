# Runs k8s.rotate. See docs/runbooks/rotate.rst.
{%- from 'kubernetes/orchestrate/operation.jinja' import operation with context %}

{{ operation('rotate') }}
