"""The one Python API. The command line and the servers are thin shells over it."""

from lab.api.auditing import Auditing
from lab.api.exploring import Exploring
from lab.api.holdouts import Holdouts


class Lab(Exploring, Holdouts, Auditing):
    """A lab on disk. Use one object per thread; any number of processes may work in the same lab."""
