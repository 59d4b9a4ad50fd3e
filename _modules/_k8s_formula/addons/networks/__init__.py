"""The pod networks, one in each file."""
