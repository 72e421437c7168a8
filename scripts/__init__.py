"""How the bundled examples are made. Run `python -m scripts --help` from the root of the repository."""
