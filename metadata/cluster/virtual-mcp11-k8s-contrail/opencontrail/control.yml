parameters:
  kubernetes:
    common:
      addons:
        # Without images, OpenContrail's services do not run as pods.
        opencontrail:
          controller: {image: ''}
          analytics: {image: ''}
          analyticsdb: {image: ''}
          kube_manager: {image: ''}
    master:
      network:
        opencontrail:
          version: ${_param:opencontrail_version}
          private_ip_range: ${_param:opencontrail_private_ip_range}
          public_ip_range: ${_param:opencontrail_public_ip_range}
          public_network: default-domain:default-project:Public
          config:
            api:
              host: ${_param:opencontrail_control_address}
          identity:
            auth_user: admin
            auth_tenant: admin
            auth_password: ${_param:keystone_admin_password}
          message_queue:
            host: ${_param:opencontrail_control_node01_address}
            password: ${_param:opencontrail_message_queue_password}
          collector:
            members:
              - host: ${_param:opencontrail_control_node01_address}
              - host: ${_param:opencontrail_control_node02_address}
              - host: ${_param:opencontrail_control_node03_address}
          database:
            members:
              - {host: '${_param:opencontrail_control_node01_address}', port: 9161}
              - {host: '${_param:opencontrail_control_node02_address}', port: 9161}
              - {host: '${_param:opencontrail_control_node03_address}', port: 9161}
