{%- import "kubernetes/meta/node.jinja" as node with context %}
{%- set minor = node.given.get('monitoring:instance_minor_threshold_percent', 0.3)|string|float(0.3) %}
{%- set major = node.given.get('monitoring:instance_major_threshold_percent', 0.6)|string|float(0.6) %}
{%- set exports_calico = node.runs_calico
  and node.own.get('network:calico:prometheus:enabled', node.own.get('network:prometheus:enabled'))|string|trim|lower in node.yes %}
{%- set calico_address = node.own.get('network:calico:prometheus:address') or node.own.get('network:prometheus:address')
  or node.given.get('pool:address') or node.address %}

{#- Prometheus fills these in. The prometheus formula puts an annotation in double quotes, so none holds any. #}
{%- set process, host, value = '{{ $labels.process_name }}', '{{ $labels.host }}', '{{ $value }}' %}
{%- set instance = '{{ $labels.instance }}' %}

{%- macro process_alerts(product, names) %}
  {#- Mirantis' Telegraf has the first of these metrics, and the upstream one has the second. #}
  {%- set running = 'max by (host, process_name) ({__name__=~"procstat_(lookup_)?running", process_name=~"' ~ names ~ '"})' %}
  {%- set share_down = 'avg by (process_name) (' ~ running ~ ' == bool 0)' %}
    {{ product }}ProcessDown:
      if: {{ (running ~ ' == 0')|json }}
      for: 2m
      labels: {severity: minor, service: {{ product|lower }}}
      annotations:
        summary: "{{ process }} is down on {{ host }}"
        description: "Telegraf has found no {{ process }} process on {{ host }} for 2 minutes."
  {%- for severity, share in (('minor', minor), ('major', major)) %}
    {{ product }}ProcessDown{{ severity|capitalize }}:
      if: {{ (share_down ~ ' > ' ~ share)|json }}
      for: 2m
      labels: {severity: {{ severity }}, service: {{ product|lower }}}
      annotations:
        summary: "{{ process }} is down on more than {{ '%g'|format(share * 100) }}% of its nodes"
        description: "For 2 minutes, a share of {{ value }} of the nodes that should run {{ process }} have not."
  {%- endfor %}
    {{ product }}ProcessOutage:
      if: {{ (share_down ~ ' == 1')|json }}
      for: 2m
      labels: {severity: critical, service: {{ product|lower }}}
      annotations:
        summary: "{{ process }} is down everywhere"
        description: "No node has run {{ process }} for 2 minutes."
{%- endmacro -%}

server: {{ '' if node.is_node else '{}' }}
{%- if node.is_node %}
  target:
    kubernetes:
  {#- The server merges this from all nodes, so a node that knows no API address must not switch it off. #}
  {%- if node.api_endpoint %}
      enabled: true
      api_ip: {{ (node.api_host|string|trim if node.api_port|int == 443 else 'https://' ~ node.api_endpoint)|json }}
      api_server_endpoint: {{ node.api_endpoint|json }}
  {%- endif %}
      cert_name: prometheus-server.crt
      key_name: prometheus-server.key
  {%- if exports_calico and calico_address %}
    static:
      calico:
        endpoint:
          - address: {{ node.bracketed(calico_address)|json }}
            port: {{ node.own.get('network:calico:prometheus:port', 9091)|string|int(9091) }}
  {%- endif %}

  recording:
    namespace:container_cpu_usage_seconds:rate5m:
      query: sum by (namespace) (rate(container_cpu_usage_seconds_total{container!="", container!="POD"}[5m]))
    namespace:container_memory_working_set_bytes:sum:
      query: sum by (namespace) (container_memory_working_set_bytes{container!="", container!="POD"})
    instance:apiserver_request_errors:ratio_rate5m:
      query: >-
        sum by (instance) (rate(apiserver_request_total{code=~"5.."}[5m]))
        / sum by (instance) (rate(apiserver_request_total[5m]))

  alert:
    ContainerScrapeError:
      if: container_scrape_error != 0
      for: 2m
      labels: {severity: warning, service: kubernetes}
      annotations:
        summary: "Container metrics are missing on {{ instance }}"
        description: "The kubelet on {{ instance }} has failed to collect container metrics for 2 minutes."
    KubernetesApiErrors:
      if: instance:apiserver_request_errors:ratio_rate5m > 0.05
      for: 10m
      labels: {severity: major, service: kubernetes}
      annotations:
        summary: "The API server {{ instance }} is failing requests"
        description: "For 10 minutes, {{ instance }} has answered more than 5% of requests with a server error."
  {{- process_alerts('Kubernetes', 'hyperkube-.+') }}
  {%- if node.runs_calico %}
    {{- process_alerts('Calico', 'calico-felix|bird6?|confd') }}
  {%- endif %}
{%- endif %}
