"""Random search for the distinct local minima of the force field."""
