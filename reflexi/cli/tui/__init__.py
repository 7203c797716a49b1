"""The interactive app. It shows the loop's events, and has no repair logic of its own."""
