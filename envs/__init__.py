"""Small environments with known optima: for tests and benchmarks, and as examples. Not installed with a3c."""
