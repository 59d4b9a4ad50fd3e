# Runs one step of an orchestration on a minion. The macros in map.jinja apply it; do not run it yourself.
{#- This import makes the minion sync and load the formula's current modules. #}
{%- from 'kubernetes/map.jinja' import node with context %}
{%- set step = pillar['kubernetes_step'] %}

kubernetes.{{ step['state'] }}:
  k8s_rollout.step:
    - name: {{ step['state'] | json }}
    - arguments: {{ step.get('arguments', {}) | json }}
    - order: last
