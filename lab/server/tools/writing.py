"""The tools for drafts. The record learns only which rows a rehearsal saw."""

from base64 import b64decode
from concurrent import futures
from pathlib import Path
from typing import Any

from pydantic import Field

from instruments.errors import suggest
from lab import Lab
from lab.scaffold import starters
from lab.schema.errors import BadInput
from lab.server import answers
from lab.server.calls import in_background
from lab.server.tools.base import DOWNLOADS, READS, RUNS_CODE, File, Offset, Tool, Wait, changes
from lab.server.workspace import AgentWorkspace
from ledger.files import write_private

FILES_PER_PAGE = 100


class New(Tool):
    """Writes a template's files under protocols/ and shows the main one. With nothing, lists the templates.
    `claim` is drafted from the verdicts of `id`. With only `id`, it drafts the confirmation of that `try`."""

    effects = changes(destructive=False, idempotent=True, open_world=False)
    template: str | None = None
    id: str | None = None
    against: str | None = None
    """The `try` that it must beat."""
    lowest: str | None = None
    highest: str | None = None
    folder: str | None = None
    """Default: protocols, or protocols/TEMPLATE."""

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        if not (template := self.template or (self.id and "confirmation")):
            return starters.TEMPLATES
        if template not in starters.TEMPLATES:
            raise BadInput(f"There is no template `{template}`.", suggest(template, starters.TEMPLATES))
        for run in filter(None, (self.id, self.against)) if template == "confirmation" else ():
            workspace.require_own(lab, run, "draft a confirmation from")
        is_drafted = template in ("claim", "confirmation")
        folder = workspace.target(self.folder or ("protocols" if is_drafted else f"protocols/{template}"))
        with workspace.lock:
            workspace.require_room(0)
            files = lab.new(
                template, folder, source=self.id, against=self.against, lowest=self.lowest, highest=self.highest
            )
            return {"files": [workspace.name_of(file) for file in files], "text": files[0].read_text("utf-8")}


class Upload(Tool):
    """Writes one file (a protocol, a claim, code or data), replacing any of that name. Give `text` or `base64`.
    Send a file over 2 MB in pieces, with `append`. Changing a file does not change what is registered."""

    effects = changes(destructive=True, idempotent=False, open_world=False)
    file: str
    """A relative path under protocols/, such as protocols/my-test/score.py. Folders are made as needed."""
    text: str | None = None
    base64: str | None = None
    append: bool = False

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        content = self._content()
        with workspace.lock:
            target = workspace.target(self.file)
            if target.is_dir():
                raise BadInput(f"`{self.file}` is a folder.", "Name a file in it.")
            replaced = target.stat().st_size if target.exists() and not self.append else 0
            workspace.require_room(len(content) - replaced)
            if self.append and target.exists():
                with target.open("ab") as file:
                    file.write(content)
            else:
                write_private(target, content)
            return {"file": workspace.name_of(target), "bytes": target.stat().st_size}

    def _content(self) -> bytes:
        if (self.text is None) == (self.base64 is None):
            raise BadInput("A file has one content.", "Give either `text` or `base64`.")
        try:
            return self.text.encode() if self.text is not None else b64decode(self.base64 or "", validate=True)
        except ValueError as error:
            raise BadInput(f"The content cannot be decoded: {error}.", "Send standard base64, on one line.") from None


class Files(Tool):
    """Lists your files with their sizes in bytes. With `file`, reads that one as text."""

    effects = READS
    file: File | None = None
    offset: Offset = 0

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock:
            if self.file is None:
                sizes = list(workspace.sizes().items())
                stop = self.offset + FILES_PER_PAGE
                return answers.paged({"files": dict(sizes[self.offset : stop])}, stop, len(sizes))
            with _existing(workspace, self.file).open(encoding="utf-8", errors="replace") as file:
                return answers.text_page(file.read(self.offset + answers.TEXT_CHARACTERS + 1), self.offset)


class Remove(Tool):
    """Deletes one of your files. What is registered keeps its own copy."""

    effects = changes(destructive=True, idempotent=True, open_world=False)
    file: File

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock:
            workspace.remove(_existing(workspace, self.file))
        return {"removed": self.file}


class Check(Tool):
    """Gives the answer that `register` would give, with advice, and records nothing. It does not run your code."""

    effects = DOWNLOADS
    file: File

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock:
            checked = answers.protocol(lab.check(workspace.file(self.file)))
        del checked["entry"]
        return checked | {"state": "would be accepted", "next": ["`rehearse` it, then `register` it."]}


class Rehearse(Tool):
    """Runs a protocol's file on made-up rows, to find crashes, broken guards and its cost, or simulates a gate to find
    its power. It shows no metric, and the rows that it runs on count as seen. If it is still `rehearsing`, call again
    with only `wait`."""

    effects = RUNS_CODE
    file: File | None = None
    stand_ins: dict[str, File] = {}
    """For each data input, by its name, an uploaded file with the same columns and none of the real rows."""
    simulate: dict[str, Any] = {}
    """By gated phase, as in {"test": {"rows": 200, "columns": {"right": {"rate": 0.7, "effect": {"rate": 0.8}}}}}."""
    trials: int = Field(200, ge=1, le=2000)
    minutes: float = Field(2, gt=0, le=10)
    """It is stopped after this long."""
    wait: Wait = 45

    def answer(self, workspace: AgentWorkspace, lab: Lab) -> Any:
        with workspace.lock:
            if self.file is not None:
                if workspace.rehearsal and not workspace.rehearsal.done():
                    raise BadInput("Your last rehearsal has not ended.", "Call `rehearse` with only `wait`.")
                workspace.rehearsal = self._start(workspace, workspace.file(self.file))
            if (rehearsal := workspace.rehearsal) is None:
                raise BadInput("No rehearsal is under way.", "Name a protocol's `file`.")
        if not futures.wait([rehearsal], self.wait).done:
            return {"state": "rehearsing", "next": ["Call `rehearse` with only `wait`."]}
        return answers.brief(rehearsal.result())

    def _start(self, workspace: AgentWorkspace, path: Path) -> futures.Future[Any]:
        stand_ins = {name: workspace.file(file) for name, file in self.stand_ins.items()}
        script = {"simulate": self.simulate, "trials": self.trials, "minutes": self.minutes}

        def rehearse() -> Any:
            with workspace.open() as lab:
                return lab.rehearse(path, script, stand_ins=stand_ins)

        return in_background(rehearse)


def _existing(workspace: AgentWorkspace, name: str) -> Path:
    if not (path := workspace.target(name)).is_file():
        raise BadInput(f"You have no file `{name}`.", suggest(name, workspace.sizes()))
    return path
