"""What to compute next: goals, designs, searches, and when to stop."""
