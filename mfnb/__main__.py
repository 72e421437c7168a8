"""`python -m mfnb` is the `mfnb` command."""

from mfnb.cli import main

main()
