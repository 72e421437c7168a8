"""What a study believes: the chain of levels, its predictions, and how far to trust them."""
