{%- from "kube-addons/access.jinja" import account %}
{#- The account has no permissions, because each user logs in with a token of their own. #}
{{- account("headlamp", namespace) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: headlamp, namespace: {{ namespace | tojson }}}
spec:
  selector: {matchLabels: {k8s-app: headlamp}}
  template:
    metadata: {labels: {k8s-app: headlamp}}
    spec:
      serviceAccountName: headlamp
      containers:
        - name: headlamp
          image: {{ image | tojson }}
          args: [-in-cluster, -plugins-dir=/headlamp/plugins]
          readinessProbe: {httpGet: {path: /, port: 4466}, timeoutSeconds: 5}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: headlamp, namespace: {{ namespace | tojson }}}
spec:
  type: {{ service_type }}
  {%- if addon.public_ip %}
  externalIPs: [{{ addon.public_ip | tojson }}]
  {%- endif %}
  selector: {k8s-app: headlamp}
  ports: [{port: {{ port }}, targetPort: 4466}]
