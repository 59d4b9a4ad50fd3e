# Installs the worker that sent an event. kubernetes/reactor/compute_install.sls starts it.
{%- from 'kubernetes/orchestrate/operation.jinja' import operation with context %}

{{ operation('compute_install') }}
