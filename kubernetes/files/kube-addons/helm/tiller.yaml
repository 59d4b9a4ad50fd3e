{%- from "kube-addons/access.jinja" import account, binding %}
{{- account("tiller", namespace) }}
{#- Tiller needs cluster-admin, because a chart may hold any object, including roles. #}
{{- binding("tiller", "cluster-admin", "tiller", namespace) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tiller-deploy, namespace: {{ namespace | tojson }}, labels: {app: helm, name: tiller}}
spec:
  replicas: 1
  selector: {matchLabels: {app: helm, name: tiller}}
  template:
    metadata: {labels: {app: helm, name: tiller}}
    spec:
      serviceAccountName: tiller
      containers:
        - name: tiller
          image: {{ image | tojson }}
          {#- Tiller asks for no credential, so only Helm's tunnel through the API server may reach it. #}
          command: [/tiller, "--listen=127.0.0.1:44134"]
          env: [{name: TILLER_NAMESPACE, value: {{ namespace | tojson }}}]
          readinessProbe: {httpGet: {path: /readiness, port: 44135}}
          livenessProbe: {httpGet: {path: /liveness, port: 44135}}
