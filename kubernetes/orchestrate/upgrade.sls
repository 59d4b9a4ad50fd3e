# Runs k8s.upgrade. See docs/runbooks/upgrade.rst.
{%- from 'kubernetes/orchestrate/operation.jinja' import operation with context %}

{{ operation('upgrade') }}
