"""A package, so that its one JupyterLab and browser end with its last test."""
