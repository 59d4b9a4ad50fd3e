# The roles and role bindings of kubernetes:control:role.
{%- from 'kubernetes/control/branch.jinja' import states with context %}

{{ states('role') }}
