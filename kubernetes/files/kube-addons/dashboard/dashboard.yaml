{%- from "kube-addons/access.jinja" import account, grant %}
{{- account("kubernetes-dashboard", namespace) }}
{#- Dashboard may use only its own settings, because each user logs in with a token of their own. #}
{%- call grant("kubernetes-dashboard-minimal", "kubernetes-dashboard", namespace, within=namespace) %}
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kubernetes-dashboard-certs, kubernetes-dashboard-csrf, kubernetes-dashboard-key-holder]
    verbs: [get, update, delete]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kubernetes-dashboard-settings], verbs: [get, update]}
{%- endcall %}
{%- if takes_namespace %}
---
apiVersion: v1
kind: Secret
metadata: {name: kubernetes-dashboard-csrf, namespace: {{ namespace | tojson }}, labels: {addonmanager.kubernetes.io/mode: EnsureExists}}
data: {csrf: ""}
{%- endif %}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kubernetes-dashboard, namespace: {{ namespace | tojson }}}
spec:
  selector: {matchLabels: {k8s-app: kubernetes-dashboard}}
  template:
    metadata: {labels: {k8s-app: kubernetes-dashboard}}
    spec:
      serviceAccountName: kubernetes-dashboard
      containers:
        - name: dashboard
          image: {{ image | tojson }}
          args: [--auto-generate-certificates{% if takes_namespace %}, --namespace={{ namespace }}{% endif %}]
          readinessProbe: {httpGet: {scheme: HTTPS, path: /, port: 8443}, timeoutSeconds: 5}
          volumeMounts: [{name: certs, mountPath: /certs}, {name: tmp, mountPath: /tmp}]
      volumes:
        - {name: certs, secret: {secretName: kubernetes-dashboard-certs, optional: true}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: kubernetes-dashboard, namespace: {{ namespace | tojson }}}
spec:
  type: {{ service_type }}
  {%- if addon.public_ip %}
  externalIPs: [{{ addon.public_ip | tojson }}]
  {%- endif %}
  selector: {k8s-app: kubernetes-dashboard}
  ports: [{port: {{ port }}, targetPort: 8443}]
