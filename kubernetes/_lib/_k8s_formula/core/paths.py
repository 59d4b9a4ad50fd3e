"""The paths on a node that several parts of the formula use."""

from __future__ import annotations

CONFIG = "/etc/kubernetes"
SSL = f"{CONFIG}/ssl"
ADDONS = f"{CONFIG}/addons"
STATE = "/var/lib/kubernetes-formula"
ADOPTION = f"{STATE}/adoption"  # exists while some nodes of the cluster may still be kubeadm's
ADMIN_KUBECONFIG = f"{CONFIG}/admin.kubeconfig"
KEPT_BUNDLE = f"{CONFIG}/secrets.json"
MAINTENANCE = f"{CONFIG}/maintenance.json"
ETCD_MEMBER_RECORD = f"{STATE}/etcd-member.json"
# This names the firewalls that may hold rules of the formula, and is empty while a change is under way.
FIREWALL_RECORD = f"{STATE}/firewall"
KUBELET_HELD = f"{STATE}/kubelet-held"  # holds the reason why the kubelet's unit may not start
ENCRYPTION = f"{CONFIG}/encryption.yaml"

RELEASES = "/opt/kubernetes"  # has a directory for each release of a downloaded program
CONTAINERD_LINKS = "/usr/local/bin"  # precedes a package's programs in systemd's PATH
LIBRARY = "/usr/local/lib/kubernetes-formula"
