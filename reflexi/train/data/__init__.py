"""Tasks to evaluate and train on: reading them, making them and checking them."""
