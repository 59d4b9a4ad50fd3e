"""Declares the pillar keys of the kubelet and of the node's name."""

from __future__ import annotations

from _k8s_formula.pillar import program_options
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Key, Section, Unread


class Host(Section):
    """The kubelet registers the node under this name."""

    name = Key(t.dns_name, "The node has this name. By default it is the minion ID up to its first dot.")
    suffix = Key(t.domain, "If name is unset, this domain is appended to the default name.")
    domain = Key(t.domain, "Calico and CNI-Genie append this domain to the node's name.")


class Kubelet(Section):
    """The kubelet runs the pods of a node.

    Example::

        kubernetes:
          pool:
            kubelet:
              fail_on_swap: false
              configuration:
                maxPods: 200
                systemReserved:
                  memory: 1Gi
    """

    address = Key(t.address, "The kubelet listens on this address, and reports it as the node's address.")
    allow_privileged = Key(t.boolean, "Pods may run privileged containers.", True)
    fail_on_swap = Key(t.boolean, "While swap is on, the formula stops and the kubelet does not start.", True)
    frequency = Key(t.duration, "The kubelet reads the manifests of static pods at this interval.", "5s")
    configuration = Key(
        program_options.configuration, "These fields are merged into the KubeletConfiguration.", {}
    )
    daemon_opts = program_options.daemon_opts("the kubelet")
    files = program_options.files("the kubelet")
    config = Unread()

    def switch(self, flag: str, field: str) -> bool | None:
        """Return a setting that is both a flag and a field, or None if it is unset. The flag wins."""
        if flag in self.daemon_opts:
            return self.daemon_opts[flag] != "false"
        return None if self.configuration.get(field) is None else bool(self.configuration[field])
