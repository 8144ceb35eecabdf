"""Spaces, inputs, networks and distributions."""
