"""A lab on disk: its paths, settings, journal and stored outputs."""
