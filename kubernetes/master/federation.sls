# Federation is not deployed. If the pillar enables it, the check gives a warning that names its successor.
include:
  - kubernetes._check
