# A master. The control plane comes first, because no kubelet may be newer than its API server. The addon
# manager comes before this node's own kubelet, because workers need it to approve their certificates.
{%- if 'k8s_loaded' in opts %}{% set node = salt['k8s_sls.node'](saltenv) %}
{%- else %}{% from 'kubernetes/map.jinja' import node with context %}{% endif %}

{#- On a new master, the states that need the API get an `order`, so that all the others run while it starts.
    That is safe only here, where the state kubernetes.master completes them before any later sls runs. #}
{%- do opts.update(k8s_api_last=node.master and node.is_new) %}

include:
  - kubernetes._check
{%- if node.master %}
  - kubernetes.master.controller
  - kubernetes.master.kube-addons
  - kubernetes.master.setup
  - kubernetes._common

# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.master:
  test.nop:
    - require:
      - sls: kubernetes.master.*
      - sls: kubernetes.pool.*
{%- endif %}
