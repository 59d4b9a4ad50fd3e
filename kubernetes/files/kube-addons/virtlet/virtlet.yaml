{%- from "kube-addons/access.jinja" import account, grant %}
{%- set plugins = "/usr/libexec/kubernetes/kubelet-plugins/volume/exec" %}
{%- set host = {
  "boot": "/boot", "cgroup": "/sys/fs/cgroup", "dev": "/dev", "libvirt": "/var/lib/libvirt",
  "libvirt-log": "/var/log/libvirt", "libvirt-run": "/var/run/libvirt", "log": "/var/log", "modules": "/lib/modules",
  "netns": "/var/run/netns", "plugins": plugins, "pod-logs": "/var/log/pods", "pods": "/var/lib/kubelet/pods",
  "qemu": "/etc/libvirt/qemu", "run": "/run", "state": "/var/lib/virtlet", "var-lib": "/var/lib",
  "vm-logs": "/var/log/virtlet/vms",
} %}

{#- Mount directories of the node at their own paths. #}
{%- macro mounts(names, options="") %}
  {%- for name in names.split() %}
            - {name: {{ name }}, mountPath: {{ host[name] }}, {{ options }}}
  {%- endfor %}
{%- endmacro %}

{{- account("virtlet", namespace) }}
{%- call grant("virtlet", "virtlet", namespace) %}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  {#- Virtlet reads a virtual machine's user data and SSH keys from that machine's namespace. #}
  - {apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create]}
  - {apiGroups: [virtlet.k8s], resources: [virtletconfigmappings, virtletimagemappings], verbs: [get, list]}
{%- endcall %}
{%- for kind, short in (("VirtletImageMapping", "vim"), ("VirtletConfigMapping", "vcm")) %}
---
apiVersion: {{ crd_api }}
kind: CustomResourceDefinition
metadata: {name: {{ kind | lower }}s.virtlet.k8s}
spec:
  group: virtlet.k8s
  scope: Namespaced
  names: {kind: {{ kind }}, plural: {{ kind | lower }}s, shortNames: [{{ short }}]}
  {%- if needs_schema %}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
  {%- else %}
  version: v1
  {%- endif %}
{%- endfor %}
---
{#- An administrator may put short names for machine images in this ConfigMap. The formula only creates it. #}
apiVersion: v1
kind: ConfigMap
metadata:
  name: virtlet-image-translations
  namespace: {{ namespace | tojson }}
  labels: {addonmanager.kubernetes.io/mode: EnsureExists}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: virtlet, namespace: {{ namespace | tojson }}}
spec:
  selector: {matchLabels: {runtime: virtlet}}
  {#- Replacing a pod stops its virtual machines, so an administrator chooses when that happens. #}
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels: {runtime: virtlet}
      {%- if addon.use_apparmor %}
      annotations:
        {%- for container in ("virtlet", "libvirt", "vms") %}
        container.apparmor.security.beta.kubernetes.io/{{ container }}: localhost/virtlet-{{ container }}
        {%- endfor %}
      {%- endif %}
    spec:
      serviceAccountName: virtlet
      hostNetwork: true
      hostPID: true
      dnsPolicy: ClusterFirstWithHostNet
      initContainers:
        - name: prepare-node
          image: {{ image | tojson }}
          command: [/prepare-node.sh]
          securityContext: {privileged: true}
          env:
            - {name: KUBE_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: VIRTLET_IMAGE_TRANSLATIONS_DIR, value: /etc/virtlet/images}
            {%- for variable, key in (
              ("VIRTLET_DISABLE_KVM", "disable_kvm"), ("VIRTLET_SRIOV_SUPPORT", "sriov_support"),
              ("VIRTLET_DOWNLOAD_PROTOCOL", "download_protocol"), ("VIRTLET_LOGLEVEL", "loglevel"),
              ("VIRTLET_CALICO_SUBNET", "calico-subnet"), ("VIRTLET_RAW_DEVICES", "raw_devices"),
              ("VIRTLET_DISABLE_LOGGING", "disable_logging"), ("VIRTLET_CPU_MODEL", "cpu-model"),
              ("IMAGE_REGEXP_TRANSLATION", "image_regexp_translation"),
            ) %}
            - name: {{ variable }}
              valueFrom: {configMapKeyRef: {name: virtlet-config, key: {{ key }}, optional: true}}
            {%- endfor %}
          volumeMounts:
            {{- mounts("dev run state") }}
            - {name: plugins, mountPath: /kubelet-volume-plugins}
            - {name: log, mountPath: /hostlog}
            - {name: var-lib, mountPath: /host-var-lib}
      containers:
        - name: virtlet
          image: {{ image | tojson }}
          securityContext: {privileged: true}
          readinessProbe: {exec: {command: [/bin/sh, -c, "socat /dev/null UNIX:/run/virtlet.sock"]}}
          volumeMounts:
            {{- mounts("cgroup dev libvirt libvirt-log libvirt-run plugins pod-logs qemu run") }}
            {{- mounts("boot modules", "readOnly: true") }}
            {{- mounts("netns pods state", "mountPropagation: Bidirectional") }}
            - {name: vm-logs, mountPath: /var/log/vms}
            - {name: image-names, mountPath: /etc/virtlet/images}
        - name: libvirt
          image: {{ image | tojson }}
          command: [/libvirt.sh]
          securityContext: {privileged: true}
          readinessProbe: {exec: {command: [/bin/sh, -c, "socat /dev/null UNIX:/var/run/libvirt/libvirt-sock-ro"]}}
          volumeMounts:
            {{- mounts("cgroup dev libvirt libvirt-log libvirt-run qemu run state") }}
            {{- mounts("boot modules", "readOnly: true") }}
            - {name: vm-logs, mountPath: /var/log/vms}
        - name: vms
          image: {{ image | tojson }}
          command: [/vms.sh]
          volumeMounts:
            {{- mounts("dev libvirt modules") }}
            {{- mounts("pods state", "mountPropagation: HostToContainer") }}
            - {name: vm-logs, mountPath: /var/log/vms}
      volumes:
        - {name: image-names, configMap: {name: virtlet-image-translations}}
        {%- for name, path in host.items() %}
        - {name: {{ name }}, hostPath: {path: {{ path }}}}
        {%- endfor %}
