# Runs k8s.restore. See docs/runbooks/backup.rst.
{%- from 'kubernetes/orchestrate/operation.jinja' import operation with context %}

{{ operation('restore') }}
