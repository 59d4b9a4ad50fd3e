# Prometheus' alert rules. This is no Jinja template. Each master has a copy whose links start with
# common:metrics:manual_url. tests/offline/test_alerts.py has a case for each rule.
#
# Every master reports on the whole cluster, so those rules drop instance and node to alert only once.
groups:
  - name: salt-formula-kubernetes
    rules:
      - alert: KubernetesStatusExporterDown
        expr: up{job="kube-status-exporter"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The status of the node at {{ $labels.instance }} cannot be scraped."
          runbook_url: docs/monitoring.rst#no-metrics-arrive
      - alert: KubernetesStatusExporterMissing
        expr: absent(up{job="kube-status-exporter"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows no kube-status-exporter."
          runbook_url: docs/monitoring.rst#no-metrics-arrive
      - alert: KubernetesStatusStale
        expr: time() - kubernetes_status_timestamp_seconds > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The status of {{ $labels.node }} is out of date."
          runbook_url: docs/monitoring.rst#no-metrics-arrive
      - alert: KubernetesProgramNotScraped
        expr: up{job=~"kube-(etcd|scheduler|controller-manager|proxy)"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} cannot be scraped."
          runbook_url: docs/monitoring.rst#no-metrics-arrive

      - alert: KubernetesUnitFailing
        expr: kubernetes_status_unit_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The unit {{ $labels.unit }} on {{ $labels.node }} is stopped, disabled or failing."
          runbook_url: docs/runbooks/status.rst#a-unit-does-not-work
      - alert: KubernetesCertificateExpiring
        expr: kubernetes_status_certificate_overdue == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.certificate }} on {{ $labels.node }} is about to expire, and has not been renewed."
          runbook_url: docs/runbooks/renewal.rst
      - alert: KubernetesCaExpiring
        expr: >-
          min without (instance, node) (
            kubernetes_status_certificate_expiry_timestamp_seconds{certificate=~".*[-/]ca(-[^/]*)?[.]crt"}
          ) - time() < 90 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The CA {{ $labels.certificate }} expires within 90 days."
          runbook_url: docs/runbooks/rotate.rst
      - alert: KubernetesBackupMissing
        expr: kubernetes_status_problems{check="backup"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} has taken no valid snapshot of etcd for two intervals."
          runbook_url: docs/runbooks/backup.rst#take-a-snapshot
      - alert: KubernetesBackupCopyFailing
        expr: kubernetes_status_problems{check="copies"} > 0
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} cannot copy its snapshots."
          runbook_url: docs/runbooks/backup.rst#copies-in-another-place

      - alert: KubernetesEtcdMemberUnhealthy
        expr: min without (instance, node) (kubernetes_status_etcd_healthy) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The etcd member {{ $labels.member }} is not healthy."
          runbook_url: docs/runbooks/high-availability.rst#look-at-the-members
      - alert: KubernetesEtcdAlarm
        expr: max without (instance, node, member) (kubernetes_status_etcd_alarms) > 0
        labels: {severity: critical}
        annotations:
          summary: "etcd has an alarm, and refuses writes."
          runbook_url: docs/runbooks/status.rst#etcd-has-an-alarm
      - alert: KubernetesEtcdFillingUp
        expr: max without (instance, node) (kubernetes_status_etcd_size_bytes / kubernetes_status_etcd_quota_bytes) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The etcd member {{ $labels.member }} uses {{ $value | humanizePercentage }} of its quota."
          runbook_url: docs/runbooks/status.rst#etcd-has-an-alarm
      - alert: KubernetesApiServerNotReady
        expr: max without (instance, node) (kubernetes_status_problems{check="api_servers"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "An API server, or the virtual address, is not ready."
          runbook_url: docs/runbooks/status.rst#a-unit-does-not-work
      - alert: KubernetesDeletionHeld
        expr: max without (instance, node) (kubernetes_status_problems{check="pruning"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The deletion of some objects is held back, or has failed."
          runbook_url: docs/runbooks/pruning.rst
      - alert: KubernetesClusterReplaced
        expr: kubernetes_status_problems{check="identity"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} sees signs that the cluster was created in the place of another."
          runbook_url: docs/runbooks/backup.rst#when-the-masters-are-reinstalled
      - alert: KubernetesOperationFailed
        expr: max without (instance, node) (kubernetes_status_operation_unfinished{result="failed"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "k8s.{{ $labels.operation }} has failed."
          runbook_url: docs/operations.rst#stop-and-go-on
      - alert: KubernetesOperationUnfinished
        expr: max without (instance, node) (kubernetes_status_operation_unfinished{result!="failed"}) == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "k8s.{{ $labels.operation }} has not finished for 6 hours. It may have been killed or stopped."
          runbook_url: docs/operations.rst#stop-and-go-on
      - alert: KubernetesUpgradeHeld
        expr: max without (instance, node) (kubernetes_status_upgrade_held) == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "An upgrade is waiting, is paused or was taken back. salt-run k8s.status says which."
          runbook_url: docs/runbooks/upgrade.rst#what-a-highstate-does-meanwhile

      # These two take every check that has no rule above, so a new check needs none.
      - alert: KubernetesClusterProblem
        expr: max without (instance, node) (kubernetes_status_problems{check=~"nodes|addons|policies|kubelets"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The check {{ $labels.check }} finds a problem. salt-run k8s.status names it."
          runbook_url: docs/runbooks/status.rst#at-a-glance
      - alert: KubernetesNodeProblem
        expr: >-
          kubernetes_status_problems{
            check!~"units|certificates|backup|copies|etcd|api_servers|pruning|identity|nodes|addons|policies|kubelets"
          } > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The check {{ $labels.check }} finds a problem on {{ $labels.node }}. salt-run k8s.status names it."
          runbook_url: docs/monitoring.rst#the-checks
