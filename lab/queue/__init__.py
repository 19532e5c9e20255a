"""Detached runs. There is no daemon: each job is a process that waits its turn."""
