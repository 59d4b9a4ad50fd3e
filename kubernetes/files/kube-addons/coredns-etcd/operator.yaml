{%- from "kube-addons/access.jinja" import account, grant %}
{{- account("etcd-operator", namespace) }}
{%- call grant("etcd-operator", "etcd-operator", namespace) %}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create, get]}
{%- endcall %}
{%- call grant("etcd-operator", "etcd-operator", namespace, within=namespace) %}
  - {apiGroups: [etcd.database.coreos.com], resources: [etcdclusters], verbs: [get, list, watch, update]}
  - apiGroups: [""]
    resources: [pods, services, endpoints, persistentvolumeclaims, events]
    verbs: [get, list, watch, create, update, patch, delete]
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, delete]}
{%- endcall %}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: etcdclusters.etcd.database.coreos.com}
spec:
  group: etcd.database.coreos.com
  version: v1beta2
  scope: Namespaced
  names: {kind: EtcdCluster, plural: etcdclusters, shortNames: [etcd]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns-etcd-operator, namespace: {{ namespace | tojson }}}
spec:
  replicas: 1
  selector: {matchLabels: {k8s-app: coredns-etcd-operator}}
  template:
    metadata: {labels: {k8s-app: coredns-etcd-operator}}
    spec:
      serviceAccountName: etcd-operator
      containers:
        - name: operator
          image: {{ image | tojson }}
          command: [etcd-operator]
          env:
            - {name: MY_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: MY_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
---
{#- etcd-operator would create this Service itself, but not at the address that CoreDNS uses. #}
apiVersion: v1
kind: Service
metadata: {name: coredns-etcd-cluster-client, namespace: {{ namespace | tojson }}}
spec:
  clusterIP: {{ address | tojson }}
  selector: {app: etcd, etcd_cluster: coredns-etcd-cluster}
  ports: [{name: client, port: 2379}]
---
apiVersion: etcd.database.coreos.com/v1beta2
kind: EtcdCluster
metadata: {name: coredns-etcd-cluster, namespace: {{ namespace | tojson }}}
spec:
  size: 3
  version: {{ etcd.version | tojson }}
  {{ repository_field }}: {{ repository | tojson }}
  pod:
    busyboxImage: {{ helper_image | tojson }}
    resources: {{ resources | tojson }}
    tolerations: {{ tolerations | tojson }}
    nodeSelector: {{ node_selector | tojson }}
    {%- if addon.cni %}
    annotations: {cni: {{ addon.cni | tojson }}}
    {%- endif %}
