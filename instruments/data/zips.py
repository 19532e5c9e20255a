"""Zip files whose members may be packed with Zstandard, as Inspect AI's are."""

import sys
import zlib

if sys.version_info >= (3, 14):
    from zipfile import BadZipFile, ZipFile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError
    from backports.zstd.zipfile import BadZipFile, ZipFile

__all__ = ["DAMAGE", "ZipFile"]

DAMAGE = (BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError)
