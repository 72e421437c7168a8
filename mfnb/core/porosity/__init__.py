"""The empty space of a crystal: its geometry, and how much gas it holds."""
