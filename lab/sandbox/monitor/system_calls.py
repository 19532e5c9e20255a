"""The seccomp filter. It refuses the calls that reach past the namespaces, or past the monitor's measurements."""

import errno
import os
import struct

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # A column below, and the kernel's name for it.
_NUMBERS = {
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "syslog": (103, 116),
    "socket": (41, 198),
    "unshare": (272, 97),
    "clone": (56, 220),
    "clone3": (435, 435),
    "io_uring_setup": (425, 425),
    "fallocate": (285, 47),
}
_LOAD, _EQUALS, _AT_LEAST, _HAS_BITS, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER_AT, _MACHINE_AT, _FIRST_ARGUMENT_AT = 0, 4, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_X32_CALLS, _CLONE_NEWUSER, _AF_VSOCK = 0x40000000, 0x10000000, 40


def filter_for(*, gpu: bool) -> bytes:
    """As classic BPF. It is empty on other processors."""
    if not (machine := _MACHINES.get(os.uname().machine)):
        return b""
    column, name = machine

    def refuse(call: str, error: int, test: int | None = None, value: int = 0) -> list[tuple[int, int, int, int]]:
        """Always, or where its first argument passes the test."""
        then = [(_RETURN, 0, 0, _FAIL | error)]
        if test:
            then = [(_LOAD, 0, 0, _FIRST_ARGUMENT_AT), (test, 0, 1, value), *then, (_RETURN, 0, 0, _ALLOW)]
        return [(_EQUALS, 0, len(then), _NUMBERS[call][column]), *then]

    program = [
        # Under another calling convention the numbers below would mean other calls.
        (_LOAD, 0, 0, _MACHINE_AT),
        (_EQUALS, 0, 2, name),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
        # Keyrings and the kernel's log outlast the program, and a later one could read them.
        *(line for call in ("add_key", "request_key", "keyctl", "syslog") for line in refuse(call, errno.EPERM)),
        *refuse("socket", errno.EAFNOSUPPORT, _EQUALS, _AF_VSOCK),  # It reaches a virtual machine's host.
        # In a user namespace of its own it could mount memory that nobody measures.
        *(line for call in ("unshare", "clone") for line in refuse(call, errno.EPERM, _HAS_BITS, _CLONE_NEWUSER)),
        # No filter can read their arguments. Libraries fall back on the older calls.
        *(line for call in ("clone3", "io_uring_setup") for line in refuse(call, errno.ENOSYS)),
        # It takes a whole disk between two measurements. The C library writes the blocks instead, but NCCL does not.
        *(() if gpu else refuse("fallocate", errno.EOPNOTSUPP)),
        (_RETURN, 0, 0, _ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *line) for line in program)
