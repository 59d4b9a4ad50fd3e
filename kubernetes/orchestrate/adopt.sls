# Runs k8s.adopt. See docs/runbooks/adopt-kubeadm.rst.
{%- from 'kubernetes/orchestrate/operation.jinja' import operation with context %}

{{ operation('adopt') }}
