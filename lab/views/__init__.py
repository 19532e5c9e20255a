"""Holds one documented import path, `lab.views.explorer`."""
