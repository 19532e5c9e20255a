"""Scripts that run in a program's own Python, which may be as old as 3.8 and lacks the lab."""
