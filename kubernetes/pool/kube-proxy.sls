# kube-proxy, which forwards the traffic of Services. Masters run it too.
{%- from 'kubernetes/map.jinja' import node with context %}
{%- from node.macros import arguments, managed_unless_secret, other_files %}

include:
  - kubernetes._check
{%- if node.enabled %}
  - kubernetes._base
{%- if node.balancer %}
  - kubernetes.pool.balancer
{%- endif %}

{%- set proxy = salt['k8s_sls.call']('sls.part', 'kube-proxy') %}

kubernetes.kube-proxy:
  k8s_node.pruned:
    - name: kube-proxy
    - require:
      - kubernetes.base
{%- if node.runs_balancer %}
      - kubernetes.balancer:kube-apiserver-proxy
{%- endif %}

kubernetes.kube-proxy:/etc/kubernetes/proxy.kubeconfig:
  {{ managed_unless_secret(proxy, '/etc/kubernetes/proxy.kubeconfig') }}

{%- if '/etc/kubernetes/kube-proxy.yaml' in proxy.files %}
kubernetes.kube-proxy:/etc/kubernetes/kube-proxy.yaml:
  file.managed:
    {{ arguments(proxy, '/etc/kubernetes/kube-proxy.yaml') }}
{%- endif %}

{%- if '/etc/default/kube-proxy' in proxy.files %}
kubernetes.kube-proxy:/etc/default/kube-proxy:
  file.managed:
    {{ arguments(proxy, '/etc/default/kube-proxy') }}

kubernetes.kube-proxy:/etc/systemd/system/kube-proxy.service:
  file.managed:
    {{ arguments(proxy, '/etc/systemd/system/kube-proxy.service') }}
{%- endif %}

# The pillar's proxy:files.
{{ other_files(proxy) }}

{%- if proxy.units %}
kubernetes.kube-proxy:kube-proxy:
  k8s_node.running:
    - name: kube-proxy
    - part: kube-proxy
    - require: {{ proxy.written | tojson }}
{%- endif %}
{%- endif %}
