# The Service and Endpoints of GlusterFS in /etc/kubernetes/addons, where the addon manager finds them.
# kubernetes.master.kube-addons writes them too, together with those of all other addons.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes._check

{%- if node.master %}
kubernetes.addons:glusterfs.old-manager:
  k8s_mirantis.addon_manager_gone: []

kubernetes.addons:glusterfs:
  k8s_node.addon_files:
    - name: glusterfs
    - require:
      - kubernetes.addons:glusterfs.old-manager
{%- endif %}
