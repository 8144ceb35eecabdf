"""One file an algorithm, and the pure losses."""
