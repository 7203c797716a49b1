"""Reads a user's edits as their intent, and carries a rename, a move or a new signature through to every use."""
