"""Reads, identifies, cuts and exports data files. Importing it loads neither pandas nor pyarrow."""

from instruments.data.export import write_csv
from instruments.data.rows import find_column, find_root
from instruments.data.sources import (
    Survey,
    is_tabular,
    read_frame,
    read_written,
    remarks,
    row_hashes,
    select_rows,
    survey,
    table_in,
)

__all__ = [
    "Survey",
    "find_column",
    "find_root",
    "is_tabular",
    "read_frame",
    "read_written",
    "remarks",
    "row_hashes",
    "select_rows",
    "survey",
    "table_in",
    "write_csv",
]
