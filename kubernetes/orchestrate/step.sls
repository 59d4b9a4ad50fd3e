# Runs one function of an operation on a minion. The runner k8s applies it; do not run it yourself.
{#- This import makes the minion sync and load the formula's current modules. #}
{%- from 'kubernetes/map.jinja' import node with context %}
{%- set step = pillar['kubernetes_step'] %}

kubernetes.step:
  k8s_rollout.step:
    - name: {{ step['function'] | json }}
    - arguments: {{ step['arguments'] | json }}
    - order: last
