# The Jobs of kubernetes:control:job.
{%- from 'kubernetes/control/branch.jinja' import states with context %}

{{ states('job') }}
