"""Checks a lab: its hashes, its rules and its results."""
