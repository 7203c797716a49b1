"""Ways to come up with candidate corrections."""
