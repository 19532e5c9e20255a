"""What a protocol may name when an agent uploaded it: that agent's files, and what lab.toml lists."""

import posixpath
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from instruments import Handle, InputError, Instrument
from instruments.command import Command
from instruments.models.hub import repository_of
from lab.registration.catalogue import is_built_in
from lab.registration.compiler import Examiner, examine
from lab.registration.pinning import Pinner
from lab.sandbox.bubblewrap import Sandbox
from lab.sandbox.sandboxed_check import SandboxedChecker
from lab.schema.draft import Input
from lab.schema.plan import Pin
from lab.store.paths import LabPaths
from lab.store.settings import ServeSettings


def stays_inside(path: str, within: str = ".") -> bool:
    """Judged by the text alone, so that the answer tells nothing of what exists. Uploads hold no links."""
    anchored = Path(path).as_posix().startswith(("/", "~"))
    return not anchored and posixpath.normpath(posixpath.join(within, path)).split("/")[0] != ".."


def examining_in(stack: ExitStack, sandbox: Sandbox, folders: list[Path]) -> Examiner:
    """As `examine`, with programs looked for where they will run. `folders` are shown there."""
    checker = cache(lambda: stack.enter_context(closing(SandboxedChecker(sandbox, folders))))

    def examiner(use: str, instrument: Instrument, protocol_folder: Path) -> list[str]:
        if isinstance(instrument, Command) and instrument.environment:
            from instruments.command.environments.reading import recipe_of

            recipe_of(instrument.environment, wheels_only=True)  # It reads nothing but the pinned code.
        if is_built_in(type(instrument)) and instrument.traits.runs_code:
            return checker().examine(instrument, protocol_folder)
        return examine(use, instrument, protocol_folder)

    return examiner


@dataclass
class UploadPolicy:
    uploads: Path  # The agent's own folder.
    pinner: Pinner
    settings: ServeSettings
    sandbox: Sandbox
    _stack: ExitStack

    @classmethod
    def if_uploaded(cls, paths: LabPaths, pinner: Pinner, stack: ExitStack) -> Self | None:
        """Where the file lies decides, not who submits it, so the keeper cannot be talked into trusting it either."""
        folder, uploads = pinner.base.resolve(), paths.uploads.resolve()
        if uploads not in folder.parents:
            return None
        sandbox = Sandbox.of(paths)
        assert sandbox, "uploads are inside the folder that marks a lab as served"
        pinner.base = folder
        return cls(uploads / folder.relative_to(uploads).parts[0], pinner, paths.settings().serve, sandbox, stack)

    def pin(self, name: str, given: Input) -> tuple[Pin, Handle]:
        location = given.data or given.code
        if given.model:
            # A model's own files can name others, and it is loaded outside the sandbox.
            self._require_listed(given.model, "To use weights of your own, upload them as `code` for a `command` step.")
            return replace(self.pinner, base=self.pinner.scratch / ".nothing").pin(name, given)
        if location and location.startswith("hf://"):
            self._require_listed(repository_of(location), "Upload the file instead.")
        elif location and not stays_inside(location, self.pinner.base.relative_to(self.uploads).as_posix()):
            raise InputError(
                f"`{location}` is outside your uploads.",
                "Upload it, and give its path relative to the protocol's file.",
            )
        return self.pinner.pin(name, given)

    def examine(self, use: str, instrument: Instrument, protocol_folder: Path) -> list[str]:
        if not is_built_in(type(instrument)) and use not in self.settings.plugins:
            fix = "Ask the lab's keeper to list it under `plugins` in [serve] of lab.toml."
            raise InputError(f"`{use}` is a plugin that this lab does not open to agents.", fix, option="use")
        return self._examiner(use, instrument, self.pinner.base)

    def _require_listed(self, repository: str, otherwise: str) -> None:
        plain = stays_inside(repository) and not any(part.startswith((".", "~")) for part in repository.split("/"))
        if not (plain and any(fnmatchcase(repository, pattern) for pattern in self.settings.hub)):
            listed = ", ".join(self.settings.hub) or "none so far"
            raise InputError(
                f"`{repository}` is not among the hub repositories that this lab opens to agents ({listed}).",
                f"Its keeper can add one to `hub` in [serve] of lab.toml. {otherwise}",
            )

    @cached_property
    def _examiner(self) -> Examiner:
        return examining_in(self._stack, self.sandbox, [self.uploads, self.pinner.scratch])
