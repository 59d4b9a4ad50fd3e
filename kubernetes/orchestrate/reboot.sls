# Drains and reboots the nodes: masters one at a time, and workers in batches. See docs/runbooks/reboot.rst.
{%- from 'kubernetes/orchestrate/map.jinja' import dry_run, is_on, nodes_of_target, refresh_pillar, refuse, step, survey with context %}
{%- set options = pillar['reboot'] if pillar.get('reboot') is mapping else {} %}
{%- set given = {} %}
{%- for name in ('nodes', 'state') %}
{%-   set value = options.get(name) or [] %}
{%-   do given.update({name: value.replace(',', ' ').split() if value is string else value}) %}
{%- endfor %}
{%- set shared = {} %}
{%- for name in ('timeout', 'drain', 'force') if name in options %}
{%-   do shared.update({name: options[name]}) %}
{%- endfor %}

{%- set nodes, unanswered = [], {} %}
{%- do refresh_pillar() %}
{%- do survey(nodes, unanswered, nodes_of_target, state='reboot_surveyed') %}
{%- set masters = nodes | selectattr('serving') | list %}

{%- if unanswered %}
{{ refuse('Repair these minions, or leave them out with the pillar key `target`.', unanswered) }}
{%- elif nodes | rejectattr('errors') | map(attribute='cluster') | unique | list | length > 1 %}
{{ refuse('The nodes belong to several clusters; choose one with the pillar key `target`.') }}
{%- elif not masters %}
{{ refuse('No minion that matches ' ~ nodes_of_target ~ ' is a master whose API server is ready.') }}
{%- else %}
{#-   Whether a node needs a reboot after the user's state is known only then. A node that an earlier run has
      left cordoned is always finished. #}
{%-   set due = [] %}
{%-   for node in nodes if not given.nodes or node.name in given.nodes %}
{%-     if not is_on(options.get('only_needed')) or given.state or node.needs_reboot or node.name not in masters[0].settled %}
{%-       do due.append(node) %}
{%-     endif %}
{%-   endfor %}
{{ step('Check the cluster', [masters[0].minion], 'reboot_cleared', nodes=due, known=nodes | map(attribute='name') | list,
        options=pillar.get('reboot') or {}) }}

{#-   The nodes that are down or still cordoned go first, because the cluster is short of them. #}
{%-   set size, batches = [options.get('batch', 1) | int, 1] | max, [] %}
{%-   for group in (due | rejectattr('name', 'in', masters[0].settled) | list, due | selectattr('name', 'in', masters[0].settled) | list) %}
{%-     do batches.extend(group | selectattr('master') | batch(1)) %}
{%-     do batches.extend(group | rejectattr('master') | batch(size)) %}
{%-   endfor %}
{%-   for batch in batches %}
{%-     set names, minions = batch | map(attribute='name') | list, batch | map(attribute='minion') | list %}
{%-     set label, coordinator = names | join(', '), [(masters | rejectattr('name', 'in', names) | list or masters)[0].minion] %}
{{ step('Drain ' ~ label, coordinator, 'drained', nodes=names, options=shared) }}
{{ step('Reboot ' ~ label, minions, 'reboot_ordered', given.state, dry_run, options=options) }}
{%-     if not dry_run %}
{{ step('If that failed, uncordon ' ~ label, coordinator, 'abandoned', onfail='Reboot ' ~ label, nodes=names) }}
{#-       Until the minion is back, each attempt fails after Salt's own time-out. #}
{{ step('Wait for the minion of ' ~ label, minions, 'rebooted') }}
    - timeout: 5
    - retry: {attempts: {{ options.get('attempts', 60) | int }}, interval: 5}
{{ step('Await ' ~ label, coordinator, 'settled', nodes=batch, excused=[] if batch[0].master else None, options=shared) }}
{%-     endif %}
{%-   endfor %}
{%- endif %}
