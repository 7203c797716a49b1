"""Looks for a bug that no check of the user's shows: evidence first, then the model's opinion."""
