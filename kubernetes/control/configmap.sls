# The ConfigMaps of kubernetes:control:configmap.
{%- from 'kubernetes/control/branch.jinja' import states with context %}

{{ states('configmap') }}
