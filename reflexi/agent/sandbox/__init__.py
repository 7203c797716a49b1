"""Confines code that nobody has read, and the worker that runs it."""
