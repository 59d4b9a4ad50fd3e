# The Endpoints and Services of kubernetes:control:endpoints.
{%- from 'kubernetes/control/branch.jinja' import states with context %}

{{ states('endpoints') }}
