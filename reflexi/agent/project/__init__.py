"""The user's project: its files, history and settings, the scope of a request, and saved runs."""
