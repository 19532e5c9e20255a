"""The parent of bubblewrap, outside the sandbox. It stops a program that passes a limit.

The kernel's own limits do not serve: control groups need a set-up that most accounts lack, RLIMIT_AS breaks programs
that only reserve addresses, and RLIMIT_NPROC does not bind root. So it measures what all the processes really hold.
It starts with every program, and therefore imports only the standard library and, relatively, its own modules.
"""
