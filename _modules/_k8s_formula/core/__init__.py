"""Plumbing and records that the rest of the library shares. Nothing here knows the pillar."""
