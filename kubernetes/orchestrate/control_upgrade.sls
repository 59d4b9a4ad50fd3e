# Does nothing, as in Mirantis' formula: an event from one minion must not restart the control plane.
# It exists because MCP models refer to it.
kubernetes.control_upgrade:
  test.show_notification:
    - text: "Nothing was done. `salt-run k8s.upgrade` upgrades the masters."
