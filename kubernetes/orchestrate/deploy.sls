# Runs k8s.deploy. See docs/runbooks/upgrade.rst.
{%- from 'kubernetes/orchestrate/operation.jinja' import operation with context %}

{{ operation('deploy') }}
