"""Replays of the public calls on known values."""
