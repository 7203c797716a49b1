"""Commands and their output. All of them consume the agent's one stream of events."""
