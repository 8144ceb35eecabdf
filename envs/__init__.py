"""Environments: their spaces, how each process builds them, and stepping them. It imports no torch."""
