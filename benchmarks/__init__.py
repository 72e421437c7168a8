"""Accuracy on public data, and speed beside the peers. docs/benchmarks.md says where to get the data."""
