"""What the report and the explorer share: one HTML file that holds its own styles, scripts and data."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from lab.render.page import harmless

HERE = Path(__file__).parent


def render(folder: Path, data: Any, *, served: bool = False, **context: Any) -> str:
    """Fills in the `page.html` of `folder`, with all its styles and scripts. Only a `served` page may make requests."""
    licence, library = (_read(HERE / "vendor" / name) for name in ("LICENSE", "plot.min.js"))
    script = f'/*\n{licence}*/\n{library}\n(() => {{\n"use strict";\n{_joined(folder, "*.js")}\nstart();\n}})();'
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'unsafe-inline'; img-src data:; "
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
    templates.globals.update(context)
    return templates.get_template("page.html").render(
        policy=policy,
        style=Markup(_joined(folder, "*.css")),
        script=Markup(script),
        data=Markup(json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")),
    )


def _joined(folder: Path, pattern: str) -> str:
    return "\n".join(_read(path) for place in (HERE, folder) for path in sorted(place.glob(pattern)))


def _read(path: Path) -> str:
    return path.read_text("utf-8")
