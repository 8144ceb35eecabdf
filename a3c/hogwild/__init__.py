"""What lives in shared memory. No process ever takes a lock on any of it."""
