# Removes a worker or a master from its cluster, even if it is down. See docs/runbooks/remove-node.rst.
{%- from 'kubernetes/orchestrate/map.jinja' import nodes_of_target, refresh_pillar, refuse, step, survey with context %}
{%- set options = pillar.get('remove_node') %}
{%- set given = options.get('name') if options is mapping else None %}
{%- set nodes, unanswered = [], {} %}

{%- if not given %}
{{ refuse('Name the node in the pillar remove_node:name, and set remove_node:confirm to true.') }}
{%- else %}
{%-   do refresh_pillar() %}
{%-   do survey(nodes, unanswered, nodes_of_target) %}
{%-   set alive = nodes | selectattr('minion', 'eq', given | string) | list
        or nodes | selectattr('name', 'eq', given | string | lower) | list %}
{%-   set name = alive[0].name if alive else given | string | lower %}
{%-   set coordinators = nodes | selectattr('serving') | rejectattr('name', 'eq', name) | list %}

{%-   if nodes | map(attribute='cluster') | unique | list | length > 1 %}
{{ refuse('The nodes belong to several clusters; choose one with the pillar key `target`.') }}
{%-   elif not coordinators %}
{{ refuse('No master other than ' ~ name ~ ' has an API server that answers.', unanswered) }}
{%-   else %}
{%-     set coordinator = [coordinators[0].minion] %}
{{ step('Drain ' ~ name, coordinator, 'vacated', node=name, reachable=alive | length > 0, options=options) }}
{%-     if alive %}
{{ step('Stop ' ~ name, [alive[0].minion], 'stopped') }}
{%-     endif %}
{{ step('Remove ' ~ name, coordinator, 'removed', node=name) }}
{%-     if alive and alive[0].master %}
{{ step('Stop etcd on ' ~ name, [alive[0].minion], 'dismissed') }}
{%-     endif %}
{%-   endif %}
{%- endif %}
