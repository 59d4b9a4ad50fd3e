# Restores the cluster from an etcd snapshot. See docs/runbooks/backup.rst.
# The snapshot never leaves the master that holds it. That master starts a new etcd cluster of one member. The
# other masters then join it, and etcd sends them the data.
{%- from 'kubernetes/orchestrate/map.jinja' import dry_run, is_on, masters_of_target, refresh_pillar, refuse, step, survey with context %}
{%- set options = pillar['restore'] if pillar.get('restore') is mapping else {} %}
{%- set holder = (options.get('master') or '') | string %}
{%- set from_copy = is_on(options.get('copy')) %}
{%- set snapshot = (options.get('snapshot') or '').rpartition('/')[2] or None if from_copy else options.get('snapshot') %}
{%- set nodes, unanswered = [], {} %}

{#- Declares a job that calls the function `name` of k8s_etcd_admin with the remaining keyword arguments. #}
{%- macro function(id, minions, name) %}
{{ id | json }}:
  salt.function:
    - name: k8s_etcd_admin.{{ name }}
    - kwarg: {{ kwargs | json }}
    - tgt: {{ minions | json }}
    - tgt_type: list
    - expect_minions: true
    - failhard: true
{%- endmacro %}

{%- if not holder or not (dry_run or is_on(options.get('confirm'))) %}
{{ refuse('A restore discards every change made since the snapshot. To go ahead, give an inline pillar with '
        ~ 'restore:master, the minion that holds the snapshot, and with restore:confirm set to true.') }}
{%- else %}
{%-   do refresh_pillar() %}
{%-   do survey(nodes, unanswered, masters_of_target) %}
{%-   set masters = nodes | selectattr('master') | map(attribute='minion') | list %}

{%-   if unanswered %}
{{ refuse('Repair these minions, or leave them out with the pillar key `target`.', unanswered) }}
{%-   elif holder not in masters %}
{{ refuse(holder ~ ' is not among the masters that match ' ~ masters_of_target ~ ': ' ~ masters | join(', ')) }}
{%-   elif nodes | selectattr('master') | map(attribute='cluster') | unique | list | length > 1 %}
{{ refuse('The masters belong to several clusters; choose one with the pillar key `target`.') }}
{%-   elif from_copy and dry_run %}
{{ step('Install rclone', [holder], sls=['kubernetes._base']) }}
{%-   else %}
{%-     if from_copy %}
{{ step('Install rclone', [holder], sls=['kubernetes._base']) }}
{{ function('Fetch the copy', [holder], 'restore_fetch', snapshot=snapshot) }}
{%-     endif %}
{{ step('Check the snapshot', [holder], 'restorable', snapshot=snapshot,
        masters=nodes | selectattr('master') | map(attribute='name') | list) }}
{#-     A dry run ends here. It could predict the other steps only from the data that the restore replaces. #}
{%-     if not dry_run %}
{{ step('Install the programs', masters, sls=['kubernetes._base']) }}
{{ function('Prove the snapshot', [holder], 'restore_stage', snapshot=snapshot) }}
{{ function('Stop the control plane', masters, 'restore_vacate', confirm=True) }}
{{ function('Put the snapshot in place', [holder], 'restore_install', confirm=True) }}
{{ step('Start ' ~ holder, [holder], sls=['kubernetes.master.controller']) }}
{{ step('Join the other masters', masters, sls=['kubernetes.master']) }}
{{ step('Remove the credentials that were rotated since', [holder], 'rotation_purged') }}
{%-     endif %}
{%-   endif %}
{%- endif %}
