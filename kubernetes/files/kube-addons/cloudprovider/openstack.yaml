{%- from "kube-addons/access.jinja" import account, grant %}
{%- set name = "openstack-cloud-controller-manager" %}
{{- account(name, namespace) }}
{%- call grant(name, name, namespace) %}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, update, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [""], resources: [nodes/status, services/status], verbs: [update, patch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, update, patch]}
{%- endcall %}
{#- The controller manager needs these permissions for leader election and for its own HTTPS port. #}
{%- call grant(name, name, namespace, within="kube-system") %}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [endpoints], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
{%- endcall %}
---
apiVersion: v1
kind: Secret
metadata: {name: cloud-config, namespace: {{ namespace | tojson }}}
stringData: {cloud.conf: {{ config | tojson }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ name }}, namespace: {{ namespace | tojson }}}
spec:
  selector: {matchLabels: {k8s-app: {{ name }}}}
  template:
    metadata: {labels: {k8s-app: {{ name }}}}
    spec:
      serviceAccountName: {{ name }}
      hostNetwork: true
      dnsPolicy: Default
      {%- if priority_class %}
      priorityClassName: {{ priority_class }}
      {%- endif %}
      containers:
        - name: manager
          image: {{ image | tojson }}
          command:
            - /bin/{{ name }}
            - --cloud-provider=openstack
            - --cloud-config=/config/cloud.conf
            - {{ ("--cluster-name=" ~ cluster_name) | tojson }}
            - --use-service-account-credentials=false
            - --bind-address=127.0.0.1
          securityContext: {runAsUser: 1001, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: authorities, mountPath: /etc/ssl/certs, readOnly: true}
            {%- if linked_authorities %}
            - {name: linked-authorities, mountPath: {{ linked_authorities | tojson }}, readOnly: true}
            {%- endif %}
      volumes:
        - {name: config, secret: {secretName: cloud-config}}
        - {name: authorities, hostPath: {path: /etc/ssl/certs}}
        {%- if linked_authorities %}
        - {name: linked-authorities, hostPath: {path: {{ linked_authorities | tojson }}}}
        {%- endif %}
