{%- from "kube-addons/access.jinja" import account, grant %}
{{- account("ingress-nginx", namespace) }}
{%- call grant("ingress-nginx", "ingress-nginx", namespace) %}
  - {apiGroups: [""], resources: [configmaps, endpoints, namespaces, pods, secrets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes, services], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
  - {apiGroups: [extensions, networking.k8s.io], resources: [ingresses, ingressclasses], verbs: [get, list, watch]}
  - {apiGroups: [extensions, networking.k8s.io], resources: [ingresses/status], verbs: [update]}
{%- endcall %}
{#- The controller elects a leader through a ConfigMap before 1.3, and then through a Lease. #}
{%- call grant("ingress-nginx", "ingress-nginx", namespace, within=namespace) %}
  - {apiGroups: [""], resources: [endpoints, namespaces, pods, secrets], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
{%- endcall %}
---
{#- The formula only creates this ConfigMap. An administrator may fill it. #}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nginx-configuration
  namespace: {{ namespace | tojson }}
  labels: {addonmanager.kubernetes.io/mode: EnsureExists}
{%- for protocol, backends in streams.items() %}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ protocol }}-services, namespace: {{ namespace | tojson }}}
data: {{ backends | tojson }}
{%- endfor %}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: nginx-ingress-controller, namespace: {{ namespace | tojson }}}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: ingress-nginx}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ingress-nginx}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "10254"}
    spec:
      serviceAccountName: ingress-nginx
      containers:
        - name: controller
          image: {{ image | tojson }}
          args:
            - /nginx-ingress-controller
            - --configmap=$(POD_NAMESPACE)/nginx-configuration
            - --tcp-services-configmap=$(POD_NAMESPACE)/tcp-services
            - --udp-services-configmap=$(POD_NAMESPACE)/udp-services
            - --publish-service=$(POD_NAMESPACE)/ingress-nginx
            {%- if has_class %}
            - --watch-ingress-without-class=true
            {%- endif %}
            {%- if addon.defaultbackend_image %}
            - --default-backend-service=$(POD_NAMESPACE)/default-http-backend
            {%- endif %}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          readinessProbe: {httpGet: {path: /healthz, port: 10254}, periodSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: 10254}, initialDelaySeconds: 30, timeoutSeconds: 5}
          securityContext:
            runAsUser: {{ user }}
            allowPrivilegeEscalation: {{ escalates | tojson }}
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
{%- for name, ports in services.items() %}
---
apiVersion: v1
kind: Service
metadata: {name: {{ name }}, namespace: {{ namespace | tojson }}}
spec:
  type: {{ addon.service_type }}
  {%- if addon.service_type != "ClusterIP" %}
  externalTrafficPolicy: {{ addon.externalTrafficPolicy }}
  {%- endif %}
  selector: {app.kubernetes.io/name: ingress-nginx}
  ports: {{ ports | tojson }}
{%- endfor %}
{%- if has_class %}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: nginx}
spec: {controller: k8s.io/ingress-nginx}
{%- endif %}
{%- if addon.defaultbackend_image %}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: default-http-backend, namespace: {{ namespace | tojson }}}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: default-http-backend}}
  template:
    metadata: {labels: {app.kubernetes.io/name: default-http-backend}}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: backend
          image: {{ addon.defaultbackend_image | tojson }}
          readinessProbe: {httpGet: {path: /healthz, port: 8080}}
---
apiVersion: v1
kind: Service
metadata: {name: default-http-backend, namespace: {{ namespace | tojson }}}
spec:
  selector: {app.kubernetes.io/name: default-http-backend}
  ports: [{port: 80, targetPort: 8080}]
{%- endif %}
