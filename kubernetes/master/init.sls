# A master. The control plane comes first, because no kubelet may be newer than its API server. The addons
# come after this node's kubelet, because the scheduler backs off from pods that it sees before any node.
{%- from 'kubernetes/map.jinja' import node with context %}
{%- from node.macros import node_components %}

include:
  - kubernetes._check
{%- if node.master %}
  - kubernetes.master.controller
{%-   if node.old_addon_manager %}
  # The addon manager of Mirantis' formula is a static pod, which the kubelet must stop before it is replaced.
  - kubernetes.master.kube-addons
{%-   endif %}
  {{ node_components(node) }}
  - kubernetes.master.kube-addons
  - kubernetes.master.setup

# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.master:
  test.nop:
    - require:
      - sls: kubernetes.master.*
      - sls: kubernetes.pool.*
{%- endif %}
