# Drains, upgrades and uncordons the worker that sent an event. kubernetes/reactor/compute_upgrade.sls starts it.
{%- from 'kubernetes/orchestrate/map.jinja' import masters_of_target, refuse, roll, step, survey with context %}
{%- set minion = pillar.get('event_originator', '') | string %}
{%- set options = pillar.get('upgrade') or {} %}
{%- set nodes, masters, unanswered = [], [], {} %}
{%- do survey(nodes, unanswered, [minion], 'list') %}

{%- if not nodes or nodes[0].master %}
{{ refuse('The pillar key event_originator must name a worker with kubernetes:pool enabled. It is: ' ~ minion,
        unanswered) }}
{%- else %}
{#-   The worker is always drained. docker.host may restart the runtime, which this formula's dry run cannot show. #}
{%-   set worker = dict(nodes[0], disrupted=True) %}
{%-   do survey(masters, unanswered, masters_of_target) %}
{%-   set coordinators = masters | selectattr('serving') | selectattr('cluster', 'eq', worker.cluster) | list %}
{%-   if not coordinators %}
{{ refuse('No master of the cluster of ' ~ minion ~ ' has an API server that answers.', unanswered) }}
{%-   else %}
{%-     set coordinator = coordinators[0].minion %}
{{ step('Check the cluster', [coordinator], 'cleared', operation='compute_upgrade', nodes=[worker], options=options) }}
{%-     if 'salt.minion.cert' in worker.foundations %}
{#-       This needs a state run of its own, because the formula looks for the certificates while it renders. #}
{{ step('salt.minion.cert', [minion], sls=['salt.minion.cert']) }}
{%-     endif %}
{{ roll([worker], coordinator, options,
        worker.foundations | reject('eq', 'salt.minion.cert') | list + ['kubernetes.pool']) }}
{%-   endif %}
{%- endif %}
