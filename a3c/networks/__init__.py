"""The networks, and all that lies between an observation and an action."""
