# The kubelet, on workers and on masters. It succeeds before any API server exists.
{%- from 'kubernetes/map.jinja' import node with context %}
{%- from node.macros import arguments, managed_unless_secret, other_files %}

include:
  - kubernetes._check
{%- if node.enabled %}
  - kubernetes._base
  - kubernetes.pool.runtime
{%- if node.balancer %}
  - kubernetes.pool.balancer
{%- endif %}

{%- set kubelet = salt['k8s_sls.call']('sls.part', 'kubelet') %}

kubernetes.kubelet:
  k8s_node.pruned:
    - name: kubelet
    - require:
      - kubernetes.base
      - kubernetes.runtime
{%- if node.runs_balancer %}
      - kubernetes.balancer:kube-apiserver-proxy
{%- endif %}

kubernetes.kubelet:/etc/kubernetes/kubelet.yaml:
  file.managed:
    {{ arguments(kubelet, '/etc/kubernetes/kubelet.yaml') }}

kubernetes.kubelet:/etc/kubernetes/kubelet.kubeconfig:
  {{ managed_unless_secret(kubelet, '/etc/kubernetes/kubelet.kubeconfig') }}

# The kubelet's flags, with the node's labels and taints.
kubernetes.kubelet:/etc/default/kubelet:
  file.managed:
{#- A site's override is rendered by the library, and arrives as `contents`. #}
{%- if kubelet.files['/etc/default/kubelet'].context %}
    - source: salt://kubernetes/files/kubelet/default.jinja
    - template: jinja
    - context: {{ kubelet.files['/etc/default/kubelet'].context }}
{%- endif %}
    {{ arguments(kubelet, '/etc/default/kubelet') }}

kubernetes.kubelet:/etc/systemd/system/kubelet.service:
  file.managed:
    {{ arguments(kubelet, '/etc/systemd/system/kubelet.service') }}

# bootstrap.kubeconfig on a node that joins, and the pillar's kubelet:files.
{{ other_files(kubelet) }}

{%- if kubelet.units %}
kubernetes.kubelet:kubelet:
  k8s_node.running:
    - name: kubelet
    - part: kubelet
    - require: {{ kubelet.written | tojson }}
{%- endif %}
{%- endif %}
