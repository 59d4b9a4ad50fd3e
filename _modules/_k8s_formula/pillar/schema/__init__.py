"""The declarations of the pillar keys, by branch."""
