"""Copied as `sitecustomize`, which each Python of a step loads. It notes, beside itself, how that Python ended."""

# It imports only what Python has loaded already, since a program may have modules of any other name.
# ruff: noqa: PTH112, PTH118, PTH120, PTH123, PTH208, SIM105

import atexit
import os
import sys

_HERE = os.path.dirname(__file__)


def _note(kind: str, value: object) -> None:
    with open(os.path.join(_HERE, kind), "a", encoding="ascii") as file:
        file.write(ascii(value) + "\n")


def _note_failure() -> None:
    """Only an error that came from compiled code: with `raise`, a program could claim any."""
    error = getattr(sys, "last_value", None)
    for _ in range(8):
        if error is None:
            return
        last = error.__traceback__
        while last and last.tb_next:
            last = last.tb_next
        if last and last.tb_frame.f_code.co_code[last.tb_lasti] != __import__("opcode").opmap["RAISE_VARARGS"]:
            _note("failures", (str(error)[:500], [kind.__name__ for kind in type(error).__mro__]))
        error = error.__cause__


def _note_modules(search_path: "list[str]") -> None:
    """Those with a pinned module's name that the interpreter offered, leaving out what the program itself sought."""
    with open(os.path.join(_HERE, "names"), encoding="utf-8") as file:
        names = [name for name in file.read().split() if name in sys.modules]
    sys.path[:] = search_path
    for name in names:
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
        spec, loaded = next(filter(None, specs), None), getattr(sys.modules[name], "__file__", None)
        if spec and spec.origin and spec.origin == loaded:
            is_package = spec.submodule_search_locations is not None
            _note("modules", (name, [os.path.dirname(spec.origin) if is_package else spec.origin]))


def _note_interpreter(search_path: "list[str]") -> None:
    entries = (entry for folder in search_path if os.path.isdir(folder) for entry in os.listdir(folder))
    packages = sorted(entry.rpartition(".")[0] for entry in entries if entry.endswith((".dist-info", ".egg-info")))
    _note("interpreters", (sys.version.split()[0], packages))


def _at_exit(search_path: "list[str]") -> None:
    for note in (_note_failure, lambda: _note_interpreter(search_path), lambda: _note_modules(search_path)):
        try:
            note()
        except Exception:  # Taking notes must never harm the program.
            pass


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    atexit.register(lambda path=list(sys.path): _at_exit(path))  # type: ignore[misc]
    _this = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The interpreter's own, which this one hid.
    except ImportError:
        sys.modules[__name__] = _this
