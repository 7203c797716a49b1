"""The user's project: its files, its git history, and the part of it that a request concerns."""
