from lab.explorer import Explorer

__all__ = ["Explorer"]
