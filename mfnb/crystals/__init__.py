"""Crystals, their molecules and symmetry, and the landscape that holds them."""
