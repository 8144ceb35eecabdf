"""One file an algorithm, the on-policy and off-policy loops, and the pure losses."""
