"""Reads, identifies, cuts and exports data files. Importing it loads neither pandas nor pyarrow."""

from instruments.data.export import write_csv
from instruments.data.rows import find_column, find_root
from instruments.data.sources import is_tabular, read_frame, read_written, row_hashes, select_rows, survey

__all__ = [
    "find_column",
    "find_root",
    "is_tabular",
    "read_frame",
    "read_written",
    "row_hashes",
    "select_rows",
    "survey",
    "write_csv",
]
