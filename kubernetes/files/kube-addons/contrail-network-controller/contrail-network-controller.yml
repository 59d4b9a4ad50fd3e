apiVersion: v1
kind: ConfigMap
metadata: {name: contrail-kube-manager, namespace: {{ namespace | tojson }}}
data:
  contrail.conf: {{ configuration | tojson }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: contrail-network-controller, namespace: {{ namespace | tojson }}}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    # These are the labels that MCP used, because a selector cannot be changed.
    matchLabels: {app: contrail-network-controller, addonmanager.kubernetes.io/mode: Reconcile}
  template:
    metadata:
      labels: {app: contrail-network-controller, addonmanager.kubernetes.io/mode: Reconcile}
    spec:
{%- for field, value in on_masters.items() %}
      {{ field }}: {{ value | tojson }}
{%- endfor %}
      automountServiceAccountToken: false
      containers:
        - name: contrail-kube-manager
          image: {{ addon.image | tojson }}
          args: [--config-file, /etc/kube-manager/contrail.conf, --alsologtostderr]
          volumeMounts:
            - {name: configuration, mountPath: /etc/kube-manager}
      volumes:
        - {name: configuration, configMap: {name: contrail-kube-manager}}
