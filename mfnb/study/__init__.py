"""Properties, their recorded values, predictions and plans."""
