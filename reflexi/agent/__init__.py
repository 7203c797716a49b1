"""The repair loop, and all that it needs. Start at loop.py."""
