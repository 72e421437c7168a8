"""Tables and sentences for the panels, the command line and the report."""
