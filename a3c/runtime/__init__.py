"""The supervisor and its children, whichever back end runs them."""
