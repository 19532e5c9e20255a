"""Runs an instrument in this process, without a lab."""

from pathlib import Path
from tempfile import mkdtemp

from instruments import Context, Instrument, Result


def measure(instrument: Instrument, folder: Path, level: float | None = None) -> Result:
    """Checks, runs and finishes it. Files that it yields are left under `folder`."""

    def context() -> Context:
        return Context(Path(mkdtemp(dir=folder)), level=level)

    instrument.check(Path.cwd())
    return instrument.finish([instrument.run(shard, context()) for shard in instrument.shards()], context())
