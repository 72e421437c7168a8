"""Tables as people save them: CSV, TSV, space-separated text and xlsx."""

from mfnb.formats.tables.choosing import BATCH_KEYS, Subject
from mfnb.formats.tables.frames import read_table
from mfnb.formats.tables.results import TableResults, read_results, table_levels
from mfnb.formats.tables.table import TABLE_SUFFIXES

__all__ = ["BATCH_KEYS", "TABLE_SUFFIXES", "Subject", "TableResults", "read_results", "read_table", "table_levels"]
