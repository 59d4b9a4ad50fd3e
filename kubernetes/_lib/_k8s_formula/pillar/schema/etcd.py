"""Declares the pillar keys of etcd and of its backups."""

from __future__ import annotations

from typing import Any

from _k8s_formula.pillar import program_options
from _k8s_formula.pillar import types as t
from _k8s_formula.pillar.declarations import Group, Invalid, Key, ListOf, MapOf, Section


@t.described("a whole number, 1 or more")
def _count(value: Any) -> int:
    if t.integer(value) < 1:
        raise Invalid("must be 1 or more")
    return t.integer(value)


class EtcdMember(Section):
    host = Key(t.host, "The API server reaches the member at this address.", required=True)
    name = Key(t.dns_name, "The member has this name.")
    port = Key(t.port, "The member serves clients on this port. By default it is master:etcd:port.")


class EtcdTls(Section):
    """The API server can reach an external etcd over TLS.

    Example::

        kubernetes:
          master:
            etcd:
              members:
                - host: 192.0.2.21
                - host: 192.0.2.22
                - host: 192.0.2.23
              ssl:
                ca_file: /etc/etcd/ca.crt
                cert_file: /etc/etcd/client.crt
                key_file: /etc/etcd/client.key
    """

    enabled = Key(t.boolean, "The external etcd uses TLS. The default is true, but false in an MCP model.")
    ca_file = Key(t.path, "This file holds the CA of the external etcd.", "/var/lib/etcd/ca.pem")
    cert_file = Key(
        t.path, "The API server presents the certificate in this file.", "/var/lib/etcd/etcd-client.crt"
    )
    key_file = Key(
        t.path, "This file holds the private key of the client certificate.", "/var/lib/etcd/etcd-client.key"
    )


class EtcdSettings(Section):
    """The formula runs an etcd member on every master, unless the pillar names an external etcd.

    Example::

        kubernetes:
          master:
            etcd:
              data_dir: /srv/etcd
              daemon_opts:
                quota-backend-bytes: 4294967296
    """

    managed = Key(
        t.boolean,
        "The formula runs etcd. By default it does unless the pillar has master:etcd:members or the etcd "
        "formula's etcd:server.",
    )
    version = Key(
        t.version,
        "The formula runs this release of etcd. If the key is unset, an existing member keeps its release.",
        "3.6.14",
        cluster_wide=True,
    )
    source = Key(t.url, "etcd's archive is downloaded from this URL. By default it is the official release.")
    hash = Key(
        t.checksum,
        "etcd's archive must have this checksum. By default it is read from SHA256SUMS in the same "
        "directory. With a hash or a source, the default version is 3.6.5.",
    )
    data_dir = Key(t.path, "The formula's etcd keeps its data in this directory.", "/var/lib/etcd/kubernetes")
    daemon_opts = program_options.daemon_opts("etcd")
    files = program_options.files("etcd")
    members = ListOf(Group(EtcdMember), "The API server uses these members of an external etcd.")
    port = Key(
        t.port,
        "The external etcd serves clients on this port. The default is 2379, but 4001 in an MCP model.",
    )
    ssl = Group(EtcdTls)


class CopyTo(Section):
    """Each verified snapshot is encrypted and copied to a place that rclone reaches, such as S3.

    Example::

        kubernetes:
          master:
            backup:
              copy_to:
                path: backups/production
                password: replace-with-a-long-random-password
                remote:
                  type: s3
                  provider: Other
                  endpoint: https://s3.example.org
                  access_key_id: cluster
                  secret_access_key: replace-with-the-key
    """

    enabled = Key(
        t.boolean,
        "The snapshots are copied. To stop that, set this to false instead of removing copy_to.",
        True,
    )
    remote = MapOf(
        Key(
            t.flag_value,
            "The rclone remote has this option. The option type is required.",
            required=True,
            secret=True,
        ),
        names=t.flag_name,
    )
    path = Key(t.line, "The copies go below this path of the remote, such as bucket/cluster. It is required.")
    password = Key(t.credential, "The copies are encrypted with this password. It is required.", secret=True)
    keep = Key(_count, "This many copies with the same cluster and label are kept for each master.", 28)
    metrics_file = Key(
        t.path,
        "This file tells the textfile collector of node_exporter whether the last copy failed.",
        "/var/lib/prometheus/node-exporter/kubernetes-backup.prom",
    )


class Backup(Section):
    """Every master saves snapshots of the formula's etcd on a schedule.

    Example::

        kubernetes:
          master:
            backup:
              interval: 1h
              keep: 24
              directory: /srv/backups/etcd
    """

    enabled = Key(t.boolean, "The master takes scheduled snapshots.", True)
    interval = Key(t.period, "A snapshot is taken at this interval.", "6h")
    keep = Key(_count, "This many snapshots with the same cluster and label are kept.", 8)
    keep_daily = Key(
        t.integer,
        "The last scheduled snapshot of each day, and its copy, are also kept, for this many days.",
        7,
    )
    ignore_clusters = Key(
        t.words,
        "A new cluster may be created although the clusters with these identities have backups here. Those "
        "backups are restored only by name.",
        [],
    )
    directory = Key(t.path, "The snapshots are saved in this directory.", "/var/backups/kubernetes")
    copy_to = Group(CopyTo, optional=True)


BACKUP = Group(Backup)
