"""Tables as people save them: CSV, TSV, space-separated text and xlsx."""

from mfnb.formats.tables.table import TABLE_SUFFIXES, read_table

__all__ = ["TABLE_SUFFIXES", "read_table"]
