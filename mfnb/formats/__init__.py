"""Readers and writers: structure files, tables and the files of simulation codes."""
