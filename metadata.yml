name: kubernetes
version: 2027.1.0
source: file:///usr/share/salt-formulas/env/_formulas/kubernetes # where MCP clones a formula
