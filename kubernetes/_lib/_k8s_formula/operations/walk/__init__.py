"""Takes a cluster across several releases, one release at a time."""
