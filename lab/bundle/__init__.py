"""The whole record as one zip, written and read."""
