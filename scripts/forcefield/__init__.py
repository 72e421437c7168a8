"""Lattice energy of rigid molecules (exp-6 and charges, Ewald sums), in kJ/mol and Å. Vectors are rows."""
