"""A terminal agent that fixes bugs with a model on the user's own machine."""

__version__ = "0.2.0"
