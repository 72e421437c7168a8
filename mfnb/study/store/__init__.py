"""The study file: one SQLite database. All of the study's SQL is here; docs/architecture.md gives the format."""
