"""The client of the Kubernetes API, and the way in which objects are applied and pruned."""
