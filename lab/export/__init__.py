"""The record as a paper's supplement or a registry's form."""
