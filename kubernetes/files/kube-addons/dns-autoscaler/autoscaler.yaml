{%- from "kube-addons/access.jinja" import account, grant %}
{{- account("kube-dns-autoscaler", namespace) }}
{%- call grant("system:kube-dns-autoscaler", "kube-dns-autoscaler", namespace) %}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
{%- endcall %}
{%- call grant("kube-dns-autoscaler", "kube-dns-autoscaler", namespace, within=namespace) %}
  - {apiGroups: [apps, extensions], resources: [deployments/scale], resourceNames: [{{ target }}], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kube-dns-autoscaler], verbs: [get]}
{%- endcall %}
---
{#- These are only initial values. The formula keeps any changes that an administrator makes. #}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-dns-autoscaler
  namespace: {{ namespace | tojson }}
  labels: {addonmanager.kubernetes.io/mode: EnsureExists}
data:
  linear: '{"coresPerReplica": 256, "nodesPerReplica": 16, "min": 2}'
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kube-dns-autoscaler, namespace: {{ namespace | tojson }}}
spec:
  selector: {matchLabels: {k8s-app: kube-dns-autoscaler}}
  template:
    metadata: {labels: {k8s-app: kube-dns-autoscaler}}
    spec:
      serviceAccountName: kube-dns-autoscaler
      containers:
        - name: autoscaler
          image: {{ image | tojson }}
          command:
            - /cluster-proportional-autoscaler
            - --namespace={{ namespace }}
            - --configmap=kube-dns-autoscaler
            - --target=Deployment/{{ target }}
            - --poll-period-seconds={{ addon["poll-period-seconds"] }}
            - --logtostderr=true
          securityContext: {runAsUser: 65534, allowPrivilegeEscalation: false}
