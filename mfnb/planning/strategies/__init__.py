"""Ways to choose the next batch of a search: a file for each."""
