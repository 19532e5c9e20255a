"""What a new lab holds for agents and editors."""

import json
from pathlib import Path

from lab.queries.reference import schema_of
from lab.store.paths import LabPaths

GUIDE = Path(__file__).with_name("guide.md")


def write_guide(paths: LabPaths) -> list[Path]:
    """Writes the guide, then the schemas. A project's own AGENTS.md is kept, and the guide goes with the protocols."""
    guide = (paths.protocols if (paths.root / "AGENTS.md").exists() else paths.root) / "AGENTS.md"
    texts = {guide: GUIDE.read_text("utf-8")}
    for document in ("protocol", "claim"):
        texts[paths.protocols / f"{document}.schema.json"] = json.dumps(schema_of(document), indent=2) + "\n"
    for path, text in texts.items():
        path.write_text(text, "utf-8")
    return list(texts)
