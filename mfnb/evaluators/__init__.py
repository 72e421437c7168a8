"""Ways to get a value for a crystal, and to run many of them."""
