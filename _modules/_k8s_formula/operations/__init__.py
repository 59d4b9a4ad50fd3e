"""Operations on a whole cluster: its status, the smoke test, and the steps of the orchestrations."""
