# The Secrets of kubernetes:control:secret.
{%- from 'kubernetes/control/branch.jinja' import states with context %}

{{ states('secret') }}
