"""Ways to write a whole version of some code: the papers' three, and plain sampling."""
