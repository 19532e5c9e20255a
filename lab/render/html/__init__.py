"""What the report and the explorer share: one HTML file that holds its own styles, scripts and data."""

import hashlib
import json
import re
from base64 import b64encode
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from lab.render.page import harmless

HERE = Path(__file__).parent


def render(folder: Path, data: Any, *, served: bool = False, **context: Any) -> str:
    """Fills in the `page.html` of `folder`, with all its styles and scripts. Only a `served` page may make requests."""
    modules = _modules(folder)
    # Only a module with an address can be imported. The policy admits each by its hash, and no other `data:` script.
    imports = {name: f"data:text/javascript;base64,{b64encode(js.encode()).decode()}" for name, js in modules.items()}
    import_map = json.dumps({"imports": imports})
    hashes = " ".join(f"'{_hash(script)}'" for script in (import_map, *modules.values()))
    policy = (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data:; "
        f"connect-src '{'self' if served else 'none'}'; base-uri 'none'; form-action 'none'"
    )
    templates = Environment(
        loader=FileSystemLoader([folder, HERE]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: harmless(value) if type(value) is str else value,
    )
    templates.globals.update(context, served=served)
    return templates.get_template("page.html").render(
        policy=policy,
        style=Markup("\n".join(map(_read, _files(folder, "*.css")))),
        licence=Markup(_read(HERE / "vendor" / "LICENSE")),
        import_map=Markup(import_map),
        modules={imports[name]: _hash(js) for name, js in modules.items()},
        data=Markup(json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")),
    )


def _modules(folder: Path) -> dict[str, str]:
    """Each after those that it imports. A tag must load it first, since WebKit's policy sees no hash on an `import`."""
    found = {f"{path.parent.name}/{path.name}": _read(path) for path in _files(folder, "*.js")}
    needs = {name: re.findall(r'(?:from|import) "(\S+)";', js) for name, js in found.items()}
    found["plot"] = _read(HERE / "vendor" / "plot.min.js") + "export { Plot };"
    return {name: found[name] for name in TopologicalSorter(needs).static_order()}


def _files(folder: Path, pattern: str) -> list[Path]:
    return [path for place in (HERE, folder) for path in sorted(place.glob(pattern))]


def _hash(text: str) -> str:
    return f"sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def _read(path: Path) -> str:
    return path.read_text("utf-8")
