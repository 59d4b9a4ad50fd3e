# kube-node-agent, which keeps this node's labels and taints current and runs the bridge network.
# It logs in with the kubeconfig files of the kubelet and of kube-proxy.
{%- from 'kubernetes/map.jinja' import node with context %}
{%- from node.macros import arguments, other_files %}

include:
  - kubernetes._check
{%- if node.enabled %}
  - kubernetes.pool.service
  - kubernetes.pool.kube-proxy

{%- set agent = salt['k8s_sls.call']('sls.part', 'agent') %}

kubernetes.agent:
  k8s_node.pruned:
    - name: agent
    - require:
      - kubernetes.base
{%- if node.runs_balancer %}
      - kubernetes.balancer:kube-apiserver-proxy
{%- endif %}

kubernetes.agent:/etc/kubernetes/node-agent.json:
  file.managed:
    {{ arguments(agent, '/etc/kubernetes/node-agent.json') }}

kubernetes.agent:/etc/systemd/system/kube-node-agent.service:
  file.managed:
    {{ arguments(agent, '/etc/systemd/system/kube-node-agent.service') }}

# Its program, and the kubelet's drop-in 50-own-cluster.conf.
kubernetes.agent:files:
  k8s_node.bulk_files:
    - name: agent
    - require:
      - kubernetes.agent

{{ other_files(agent) }}

{%- if agent.units %}
kubernetes.agent:kube-node-agent:
  k8s_node.running:
    - name: kube-node-agent
    - part: agent
    - require: {{ agent.written | tojson }}
{%- endif %}
{%- endif %}
