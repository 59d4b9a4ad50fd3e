# The Ingresses of kubernetes:control:ingress.
{%- from 'kubernetes/control/branch.jinja' import states with context %}

{{ states('ingress') }}
