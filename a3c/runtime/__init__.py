"""The supervisor, its children, and the launchers that run them."""
