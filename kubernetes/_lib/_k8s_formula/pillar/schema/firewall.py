"""Declares the pillar keys of a node's firewall."""

from __future__ import annotations

import ipaddress
from typing import Any

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Invalid, Key, Section


@t.described("a list of ports such as 9100/tcp or 7000-7010/udp")
def _ports(value: Any) -> list[str]:
    found = []
    for word in t.words(value):
        ports, _, protocol = word.lower().replace(":", "-").partition("/")
        if protocol not in ("", "tcp", "udp"):
            raise Invalid("must have ports such as 9100/tcp or 7000-7010/udp")
        found.append(f"{t.port_range(ports) if '-' in ports else t.port(ports)}/{protocol or 'tcp'}")
    return found


@t.described("a list of IP addresses or address ranges")
def sources(value: Any) -> list[str]:
    """Return the machines to which the firewall opens a port."""
    found = [
        ipaddress.ip_network(t.cidr(word) if "/" in word else t.machine_address(word))
        for word in t.words(value)
    ]
    if any(each.prefixlen == 0 for each in found):
        raise Invalid(
            "must not be every address; to manage the firewall yourself, set common:firewall:enabled to false"
        )
    return [str(each[0] if each.num_addresses == 1 else each) for each in found]


class Firewall(Section):
    """If firewalld or ufw is active on a node, the formula makes it allow what Kubernetes needs.

    Example::

        kubernetes:
          common:
            firewall:
              ports: [9100/tcp, 8472/udp]
    """

    enabled = Key(
        t.boolean, "With false, the formula removes its rules and leaves the firewall to you.", True
    )
    ports = Key(_ports, "These ports are also open to the cluster's nodes and pods. TCP is the default.", [])
    peers = Key(
        sources, "These machines, such as routers, get the same access as a node, including to the pods.", []
    )
    node_ports = Key(
        t.port_range,
        "These ports are open for NodePort Services. The default is master:apiserver:node_port_range on a "
        "master that sets it, and otherwise 30000-32767.",
    )
