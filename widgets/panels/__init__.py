"""The five panels, and the parts that they share."""
