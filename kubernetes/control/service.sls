# The workloads and Services of kubernetes:control:service.
{%- from 'kubernetes/control/branch.jinja' import states with context %}

{{ states('service') }}
