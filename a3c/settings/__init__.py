"""Frozen configs and presets. Nothing here imports torch, so mistakes are answered at once."""
