# These controllers copy NetworkPolicies, and the labels that they select, into Calico's etcd. They also
# delete Calico's data about nodes that were removed.
apiVersion: v1
kind: ServiceAccount
metadata: {name: calico-kube-controllers, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: calico-kube-controllers}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, serviceaccounts]
    verbs: [get, list, watch]
  - apiGroups: {{ policy_groups | tojson }}
    resources: [networkpolicies]
    verbs: [list, watch]
{%- if reads_workloads %}
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [get, list, watch]
{%- endif %}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: calico-kube-controllers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: calico-kube-controllers}
subjects:
  - {kind: ServiceAccount, name: calico-kube-controllers, namespace: kube-system}
---
# The CNI plugin logs in as the kubelet, which may already read its own node and pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: calico-namespace-reader}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: calico-namespace-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: calico-namespace-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: calico-kube-controllers
  namespace: kube-system
  labels: {k8s-app: calico-kube-controllers}
spec:
  replicas: 1
  strategy: {type: Recreate}  # The controllers elect no leader, so two must never run at once.
  selector:
    matchLabels: {k8s-app: calico-kube-controllers}
  template:
    metadata:
      labels: {k8s-app: calico-kube-controllers}
    spec:
      hostNetwork: true  # No NetworkPolicy can then cut the controllers off.
      serviceAccountName: calico-kube-controllers
{%- if priority %}
      priorityClassName: {{ priority }}
{%- endif %}
      tolerations:
        - {key: node-role.kubernetes.io/master, effect: NoSchedule}
        - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      containers:
        - name: calico-kube-controllers
          image: {{ image | tojson }}
          env: {{ environment | tojson }}
          resources:
            requests: {cpu: 30m, memory: 64Mi}
{%- if directories %}
          securityContext: {runAsUser: 0}  # Only root can read the node's key for etcd.
          volumeMounts:
{%-   for directory in directories %}
            - {name: etcd-{{ loop.index }}, mountPath: {{ directory | tojson }}, readOnly: true}
{%-   endfor %}
      volumes:
{%-   for directory in directories %}
        - name: etcd-{{ loop.index }}
          hostPath: {path: {{ directory | tojson }}, type: Directory}
{%-   endfor %}
{%- endif %}
