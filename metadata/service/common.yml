# Service classes wire parameters and hold MCP's switches. The images and versions of Mirantis' classes depend
# on the release, so the formula supplies them, in mcp/implied.py.
classes:
  - service.kubernetes.logging
  - service.kubernetes.monitoring
parameters:
  _param:
    kubernetes_cluster_domain: ${_param:cluster_domain}
  kubernetes:
    common:
      cluster_name: ${_param:cluster_name}
      cluster_domain: ${_param:kubernetes_cluster_domain}
      containerd:
        enabled: false
      cloudprovider:
        enabled: false
        provider: openstack
        params:
          region: RegionOne
          domain_name: default
      addons:
        # Running pods hold the DNS address, so it stays where MCP put it.
        dns:
          enabled: true
          server: 10.254.0.10
          domain: cluster.local
          autoscaler: {enabled: true}
          dnsmasq:
            cache-size: 1000
            no-resolv:
            server: 127.0.0.1#10053
            log-facility: '-'
        coredns:
          enabled: false
          server: 10.254.0.10
          domain: cluster.local
        externaldns:
          enabled: false
          domain: ${_param:kubernetes_cluster_domain}
        dashboard: {enabled: true}
        alertmanager: {enabled: false}
        fluentd: {enabled: false}
        heapster_influxdb: {enabled: false}
        helm: {enabled: false}
        ingress-nginx: {enabled: false}
        metallb: {enabled: false}
        netchecker: {enabled: false}
        prometheus: {enabled: false}
        virtlet: {enabled: false}
