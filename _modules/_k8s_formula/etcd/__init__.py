"""The client of etcd, a master's membership, and snapshots."""
