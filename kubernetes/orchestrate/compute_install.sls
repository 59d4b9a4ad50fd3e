# Installs the worker that sent an event. kubernetes/reactor/compute_install.sls starts it.
{%- from 'kubernetes/orchestrate/map.jinja' import refuse, step, survey with context %}
{%- set minion = pillar.get('event_originator', '') | string %}
{%- set nodes, unanswered = [], {} %}
{%- do survey(nodes, unanswered, [minion], 'list') %}

{%- if not nodes %}
{{ refuse('The pillar key event_originator must name a minion with kubernetes:pool enabled. It is: ' ~ minion,
        unanswered) }}
{%- else %}
{%-   for sls in nodes[0].foundations + ['kubernetes.pool'] %}
{{ step(sls, [minion], sls=[sls]) }}
{%-   endfor %}
{%- endif %}
