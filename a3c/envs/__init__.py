"""Environments, and the collection of experience from them."""
