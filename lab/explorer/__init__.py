"""The lens explorer: one prompt, read at every layer by any ruler. It needs no lab, and records nothing."""

from lab.explorer.explorer import Explorer

__all__ = ["Explorer"]
