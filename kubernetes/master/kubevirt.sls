# KubeVirt's manifests in /etc/kubernetes/addons, where the addon manager finds them.
# kubernetes.master.kube-addons writes them too, together with those of all other addons.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes._check

{%- if node.master %}
kubernetes.addons:kubevirt:
  k8s_node.addon_files:
    - name: kubevirt
{%- endif %}
