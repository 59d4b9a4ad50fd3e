# The manifests of KubeVirt and Multus in /etc/kubernetes/addons, where the addon manager finds them.
# kubernetes.master.kube-addons writes them too, together with those of all other addons.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes._check

{%- if node.master %}
kubernetes.addons:kubevirt.old-manager:
  k8s_mirantis.addon_manager_gone: []

kubernetes.addons:kubevirt:
  k8s_node.addon_files:
    - name: kubevirt
    - require:
      - kubernetes.addons:kubevirt.old-manager

kubernetes.addons:multus:
  k8s_node.addon_files:
    - name: multus
    - require:
      - kubernetes.addons:kubevirt.old-manager
{%- endif %}
