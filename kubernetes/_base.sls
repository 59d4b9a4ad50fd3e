# What every component relies on. No file of a component is written before all of this has succeeded.
{%- from 'kubernetes/map.jinja' import declare, node with context %}

include:
  - kubernetes._check

{%- if node.enabled %}

# Packages, kernel modules and kernel settings.
{{ declare('system') }}

# The programs of Kubernetes, etcd and CNI. They come together, so that one failed download changes none.
{{ declare('binaries', after=['kubernetes.system']) }}

# Certificates and keys.
{{ declare('trust', after=['kubernetes.binaries']) }}

# What the enabled addons need on the node itself, such as a cloud provider's configuration.
{{ salt['k8s_sls.states']('addon-support', ['kubernetes.binaries'], 'shared') }}

kubernetes.base:
  test.nop:
    - require:
      - kubernetes.system*
      - kubernetes.binaries*
      - kubernetes.trust*
      - kubernetes.addon-support*
{%- endif %}
