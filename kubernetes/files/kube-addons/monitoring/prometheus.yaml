{#- These permissions are for a Prometheus outside the cluster, whose client certificate is named prometheus-server. #}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: prometheus-server}
rules:
  - {apiGroups: [""], resources: [endpoints, nodes, pods, services], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [extensions, networking.k8s.io], resources: [ingresses], verbs: [get, list, watch]}
  {#- MCP's Prometheus reads the kubelets through the API server's proxy. #}
  - {apiGroups: [""], resources: [nodes/metrics{% if through_proxy %}, nodes/proxy{% endif %}], verbs: [get]}
  - {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: prometheus-server}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: prometheus-server}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: prometheus-server}]
