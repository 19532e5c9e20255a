"""Runs a registered protocol: cells in order, each step as shards on supervised workers."""
