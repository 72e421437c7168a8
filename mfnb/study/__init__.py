"""A study: its file, and the one way in which each kind of thing enters it."""
