# Takes over a cluster that kubeadm has built, one node at a time. See docs/runbooks/adopt-kubeadm.rst.
{%- from 'kubernetes/orchestrate/map.jinja' import dry_run, nodes_of_target, refresh_pillar, refuse, step, survey with context %}
{%- set options = pillar.get('adopt') or {} %}
{%- set nodes, unanswered = [], {} %}
{%- do refresh_pillar() %}
{%- do survey(nodes, unanswered, nodes_of_target, sls='kubernetes', state='kubeadm_surveyed') %}
{%- set masters = nodes | selectattr('master') | list %}
{%- set workers = nodes | rejectattr('master') | list %}

{#- Declares a job on one node. If it fails, the node goes back to kubeadm's files and the orchestration ends. #}
{%- macro attempt(id, node, state, sls=[]) %}
{{ step(id, [node.minion], state, sls, False, **kwargs) }}
{{ step('If that failed, go back: ' ~ id, [node.minion], 'kubeadm_returned', onfail=id) }}
{%- endmacro %}

{%- if unanswered %}
{{ refuse('Repair these minions.', unanswered) }}
{%- elif not masters %}
{{ refuse('No minion that matches ' ~ nodes_of_target ~ ' is a master that kubeadm has set up.') }}
{%- else %}
{{ step('Check the cluster', [masters[0].minion], 'kubeadm_cleared', nodes=nodes, options=options) }}

{#- A dry run ends here, since that step lists the changes. #}
{%-   if not dry_run %}
{#-     A node that a killed run left half moved goes first, because the cluster is short of it. #}
{%-     set waiting = [] %}
{%-     for group in (masters, workers) %}
{%-       for stage in ('moving', 'kubeadm') %}
{%-         do waiting.extend(group | selectattr('stage', 'equalto', stage)) %}
{%-       endfor %}
{%-     endfor %}

{#-     The addons wait until the end, so that a node can go back without them. #}
{%-     set control_plane = ['kubernetes.master.controller', 'kubernetes.master.setup'] %}
{%-     for node in waiting %}
{%-       if node.untouched %}
{{ step('Copy the files of ' ~ node.name, [node.minion], 'kubeadm_saved') }}
{%-         if node.master and not nodes | selectattr('stage', 'in', ['moved', 'adopted']) | list and loop.first %}
{{ attempt('Prepare ' ~ node.name ~ ' and take a snapshot', node, 'kubeadm_snapshot', ['kubernetes._base'], options=options) }}
{%-         else %}
{{ attempt('Prepare ' ~ node.name, node, 'kubeadm_prepared', ['kubernetes._base']) }}
{%-         endif %}
{%-       endif %}
{{ attempt('Release ' ~ node.name, node, 'kubeadm_released', options=options) }}
{{ attempt('Move ' ~ node.name, node, 'kubeadm_moved', (control_plane if node.master else []) + ['kubernetes._common'], options=options) }}
{%-     endfor %}

{%-     for node in masters if node.stage != 'adopted' or node.changes %}
{{ step('Finish ' ~ node.name, [node.minion], 'kubeadm_finished', adopted=nodes | map(attribute='name') | list) }}
{{ step('Apply ' ~ node.name, [node.minion], 'settled', ['kubernetes'], nodes=[], excused=[], options={}) }}
{%-     endfor %}
{%-     set unfinished = workers | rejectattr('stage', 'equalto', 'adopted') | map(attribute='minion') | list %}
{%-     if unfinished %}
{{ step('Finish the workers', unfinished, 'kubeadm_finished', ['kubernetes']) }}
{%-     endif %}
{%-   endif %}
{%- endif %}
