"""`a3c sweep`: many seeds and settings, through Ray Tune."""
