"""Declares the API objects that are set below kubernetes:master. control.py declares all others."""

from __future__ import annotations

from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Key, MapOf, Section, Unread
from _k8s_formula.pillar.schema.people import security_level


class Namespace(Section):
    """Each entry is a namespace, named by its key.

    Example::

        kubernetes:
          master:
            namespace:
              shop:
                enabled: true
    """

    enabled = Key(
        t.boolean,
        "True creates the namespace, and false deletes it once none of your objects is left in it.",
        True,
    )
    pod_security = Key(
        security_level, "Its pods must meet this Pod Security level, in place of master:pod_security."
    )


class NodeLabel(Section):
    """Each entry gives a node a label, even one that a node may not give itself.

    Example::

        kubernetes:
          master:
            label:
              database:
                node: cmp01
                key: node-restriction.kubernetes.io/tier
                value: database
    """

    enabled = Key(t.boolean, "True sets the label, and false removes it.", True)
    node = Key(t.dns_name, "The node with this name gets the label.", required=True)
    key = Key(t.label_key, "The label has this key.", required=True)
    value = Key(t.label_value, "The label has this value.", "")


class PullSecret(Section):
    """Each entry is a Secret, named by its key, with which pods can pull images from a private registry.

    Example::

        kubernetes:
          master:
            registry:
              secret:
                pull:
                  namespace: default
                  key: eyJhdXRocyI6IHt9fQ==
    """

    enabled = Key(t.boolean, "True creates the Secret, and false removes it.", True)
    namespace = Key(t.dns_label, "The Secret is created in this namespace.", "default")
    key = Key(t.credential, "The Secret holds this Docker config.json, given in base64.", secret=True)


class Registry(Section):
    """Credentials for image registries."""

    secret = MapOf(Group(PullSecret), names=t.dns_name)
    host = Unread()


class Pruning(Section):
    """An API object is deleted when it is no longer declared, unless that looks like a mistake.

    Example::

        kubernetes:
          master:
            pruning:
              limit: 25
              keep: 30d
    """

    brake = Key(
        t.boolean,
        "Pruning a whole set of objects, more objects than limit, or a StatefulSet with volumes waits until "
        "you confirm it with k8s_cluster.prune.",
        True,
    )
    limit = Key(t.integer, "One run prunes at most this many objects of a set without a confirmation.", 10)
    keep = Key(t.period, "k8s_cluster.undelete can put a pruned object back for this long.", "168h")
