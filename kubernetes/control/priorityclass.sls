# The PriorityClasses of kubernetes:control:priorityclass.
{%- from 'kubernetes/control/branch.jinja' import states with context %}

{{ states('priorityclass') }}
