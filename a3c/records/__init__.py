"""The run folder: logs, checkpoints and curves; and the terminal."""
