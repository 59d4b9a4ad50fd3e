# Multus on a node. Its own pods write its files, which are removed again once it is switched off.
# Those pods are in kubernetes.master.kube-addons.
{%- from 'kubernetes/map.jinja' import node with context %}

include:
  - kubernetes._check
{%- if 'multus' in node.networks %}
  - kubernetes._cni

# Salt 3006 can require an sls only if it has a state of its own.
kubernetes.pool.multus:
  test.nop:
    - require:
      - kubernetes.network*
{%- endif %}
