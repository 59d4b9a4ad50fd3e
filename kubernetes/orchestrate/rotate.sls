# Replaces the cluster's CAs, keys and tokens while it serves. See docs/runbooks/rotate.rst.
{%- from 'kubernetes/orchestrate/map.jinja' import dry_run, is_on, nodes_of_target, refresh_pillar, refuse, step, survey with context %}
{%- set options = pillar['rotate'] if pillar.get('rotate') is mapping else {} %}
{%- set directory = options.get('directory') %}
{%- set is_back = is_on(options.get('back')) != '' %}
{%- set without = options.get('without') or [] %}
{%- set without = without.replace(',', ' ').split() if without is string else without %}

{#- The salt master edits the bundle with the formula's own module. This first call only finishes an edit that
    was interrupted. #}
{%- if directory and not dry_run %}
{%-   do salt['saltutil.runner']('saltutil.sync_modules', saltenv=saltenv) %}
{%-   do salt['saltutil.runner']('salt.cmd', arg=['k8s_pki.rotate'], kwarg={'directory': directory, 'to': 'same'}) %}
{%- endif %}

{%- macro edit_bundle(phase) %}
Bring the bundle to the phase {{ phase }}:
  salt.runner:
    - name: salt.cmd
    - arg: [k8s_pki.rotate]
    - kwarg: {{ {'directory': directory, 'to': phase, 'back': is_back and phase != 'done', 'only': options.get('only'),
                 'ca': options.get('ca')} | json }}
    - failhard: true
{%- endmacro %}

{%- set answered, unanswered = [], {} %}
{%- do refresh_pillar() %}
{%- do survey(answered, unanswered, nodes_of_target, state='rotation_surveyed') %}
{%- set nodes = answered | rejectattr('name', 'in', without) | list %}
{%- set masters = nodes | selectattr('master') | sort(attribute='serving') | list %}
{%- set workers = nodes | rejectattr('master') | map(attribute='minion') | list %}

{#- A node whose minion does not answer is found by the first step, which asks the cluster for its nodes. #}
{%- if not masters %}
{{ refuse('No minion that matches ' ~ nodes_of_target ~ ' answers as a master.', unanswered) }}
{%- else %}
{#-   The phase that the pillar is in is applied again, because a killed run may not have finished it. The order
      is that of operations/rotation/phases.py, which the salt master may lack. #}
{%-   set now = masters[0].phase %}
{%-   set ahead = {'trust': ['drop'], 'reissue': ['revert', 'drop'], 'revert': ['revert', 'drop']} if is_back else
                  {'done': ['trust', 'reissue', 'drop'], 'trust': ['trust', 'reissue', 'drop'],
                   'reissue': ['reissue', 'drop'], 'revert': ['revert', 'drop'], 'drop': ['drop']} %}
{%-   set planned = ahead.get(now, []) if directory else [now] %}
{%-   set planned = planned | reject('equalto', 'drop') | list if is_on(options.get('pause')) and now != 'drop' else planned %}
{{ step('Check the cluster', [masters[-1].minion], 'rotation_cleared', nodes=nodes, planned=planned, options=options) }}

{#-   A dry run ends here. The other steps depend on keys that do not exist yet. #}
{%-   for phase in planned if not dry_run %}
{%-     if phase != now %}
{{ edit_bundle(phase) }}
{%-     endif %}
{%-     for master in masters %}
{{ step(phase ~ ': ' ~ master.name, [master.minion], 'rotation_applied', ['kubernetes'], phase=phase, options=options) }}
{%-     endfor %}
{%-     if phase == 'reissue' and masters[0].from_mcp and workers %}
{{ step('Enrol the workers', workers, 'rotation_enrolled', options=options) }}
{%-     endif %}
{#-     One worker goes first, so that a fault reaches no other. #}
{%-     for batch in [workers[:1]] + workers[1:] | batch(20) | list if batch %}
{{ step(phase ~ ': ' ~ batch | join(', '), batch, 'rotation_applied', ['kubernetes'], phase=phase, options=options) }}
{%-     endfor %}
{%-     if phase in ('reissue', 'revert') %}
{%-       for batch in nodes | map(attribute='minion') | batch(20) %}
{{ step('Renew the kubelets of ' ~ batch | join(', '), batch, 'rotation_renewed', options=options) }}
{%-       endfor %}
{{ step('Replace what holds the former credentials', [masters[-1].minion], 'rotation_refreshed', options=options) }}
{%-     endif %}
{%-     if phase == 'drop' %}
{{ step('Remove what is left of the former credentials', [masters[-1].minion], 'rotation_purged') }}
{{ edit_bundle('done') if directory }}
{%-     endif %}
{%-     if loop.last %}
Refresh the pillar:
  salt.function:
    - name: saltutil.refresh_pillar
    - kwarg: {wait: true}
    - tgt: {{ nodes | map(attribute='minion') | list | json }}
    - tgt_type: list
{%-     endif %}
{%-   endfor %}
{%- endif %}
