# Drains and upgrades the worker that sent an event. kubernetes/reactor/compute_upgrade.sls starts it.
{%- from 'kubernetes/orchestrate/operation.jinja' import operation with context %}

{{ operation('compute_upgrade', branch='upgrade') }}
