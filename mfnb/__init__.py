"""Multi-fidelity ranking and navigation of crystal structure prediction landscapes."""
