{%- from "kube-addons/access.jinja" import account, grant %}
{{- account("traefik", namespace) }}
{%- call grant("traefik", "traefik", namespace) %}
  - {apiGroups: [""], resources: [nodes, secrets, services], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses], verbs: [get, list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [update]}
  {%- if has_gateway %}
  {%- set kinds = "backendtlspolicies gatewayclasses gateways grpcroutes httproutes tlsroutes".split() %}
  - {apiGroups: [""], resources: [configmaps, namespaces], verbs: [get, list, watch]}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [{{ kinds | join(", ") }}, referencegrants]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [{{ kinds | join("/status, ") }}/status]
    verbs: [update]
  {%- endif %}
{%- endcall %}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: traefik
  annotations: {ingressclass.kubernetes.io/is-default-class: "{{ is_default | tojson }}"}
spec: {controller: traefik.io/ingress-controller}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: traefik, namespace: {{ namespace | tojson }}}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: traefik}}
  template:
    metadata: {labels: {k8s-app: traefik}}
    spec:
      serviceAccountName: traefik
      priorityClassName: {{ priority_class }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                labelSelector: {matchLabels: {k8s-app: traefik}}
                topologyKey: kubernetes.io/hostname
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
        {#- A Gateway's listener must have the port on which Traefik itself listens. #}
        sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "0"}]
      containers:
        - name: traefik
          image: {{ image | tojson }}
          args: {{ arguments | tojson }}
          ports: [{name: web, containerPort: 80}, {name: websecure, containerPort: 443}]
          resources: {requests: {cpu: 50m, memory: 64Mi}}
          readinessProbe: {httpGet: {path: /ping, port: 8080}, periodSeconds: 2}
          livenessProbe: {httpGet: {path: /ping, port: 8080}, initialDelaySeconds: 60, timeoutSeconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: traefik, namespace: {{ namespace | tojson }}}
spec:
  type: {{ service_type }}
  {%- if service_type == "LoadBalancer" %}
  externalTrafficPolicy: Local
  {%- endif %}
  ipFamilyPolicy: PreferDualStack
  selector: {k8s-app: traefik}
  ports:
    - {name: web, port: 80{% if service_type == "NodePort" %}, nodePort: {{ addon.http_node_port }}{% endif %}}
    - {name: websecure, port: 443{% if service_type == "NodePort" %}, nodePort: {{ addon.https_node_port }}{% endif %}}
