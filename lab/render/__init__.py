"""The answers of queries, for a terminal or a browser."""
