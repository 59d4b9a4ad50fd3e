# A stand-in for the publisher's manifest: only the parts that the formula edits or needs, in their shape.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: network-attachment-definitions.k8s.cni.cncf.io}
spec:
  group: k8s.cni.cncf.io
  scope: Namespaced
  names: {plural: network-attachment-definitions, kind: NetworkAttachmentDefinition}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties: {spec: {type: object, properties: {config: {type: string}}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kube-multus-ds, namespace: kube-system}
spec:
  selector: {matchLabels: {app: multus}}
  template:
    metadata: {labels: {app: multus}}
    spec:
      containers:
        - name: kube-multus
          image: example.test/multus:snapshot-thick
          volumeMounts: [{name: plugins, mountPath: /opt/cni/bin}]
      volumes: [{name: plugins, hostPath: {path: /opt/cni/bin}}]
