"""From a landscape to cached arrays that the models learn from."""
