# Runs k8s.reboot. See docs/runbooks/reboot.rst.
{%- from 'kubernetes/orchestrate/operation.jinja' import operation with context %}

{{ operation('reboot') }}
