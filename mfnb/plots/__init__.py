"""Matplotlib figures, shared by the panels and the report."""
