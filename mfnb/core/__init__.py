"""Numerics: arrays in, arrays out. No ASE, pandas, files or widgets."""
