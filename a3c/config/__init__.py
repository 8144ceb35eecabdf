"""Frozen configs and their defaults. Nothing here imports torch, so mistakes are answered at once."""
