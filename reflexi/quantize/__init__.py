"""From a hub checkpoint to a checked GGUF, without torch."""
