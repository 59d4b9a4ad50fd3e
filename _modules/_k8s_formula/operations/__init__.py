"""Work on a whole cluster: status, the smoke test, and the steps of the orchestrations."""
