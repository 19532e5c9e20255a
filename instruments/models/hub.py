"""Downloads from the Hugging Face hub, telling a wrong name from a failed network."""

import glob
import re
from collections.abc import Sequence
from functools import partialmethod
from pathlib import Path
from urllib.parse import unquote

from instruments import InputError, Interruption

# The hub answers a name that does not exist, or that is not ours to see, with any of these.
REFUSALS = (401, 403, 404)
_FORM = re.compile(r"hf://(?:(dataset|space)s/)?([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/(.*))?")


def fetch(name: str, revision: str | None, files: Sequence[str], kind: str = "model") -> Path:
    """The cache's snapshot folder, named after the commit, with those of `files` that the repository has."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils.tqdm import tqdm

    # A bar for a download, and none for a look into the cache.
    bar = type("Bar", (tqdm,), {"__init__": partialmethod(tqdm.__init__, delay=2)})
    try:
        return Path(
            snapshot_download(name, repo_type=kind, revision=revision, allow_patterns=list(files), tqdm_class=bar)
        )
    except Exception as error:  # The hub client passes on whatever its HTTP library raises.
        responses = (getattr(cause, "response", None) for cause in (error, error.__cause__))
        if isinstance(error, HFValidationError) or any(getattr(r, "status_code", 0) in REFUSALS for r in responses):
            raise InputError(
                f"{name}{f' at {revision}' if revision else ''} is neither a folder nor a {kind} open on the hub.",
                "Check the spelling. For a private or gated one, get access and run `hf auth login`.",
            ) from error
        raise Interruption(
            f"{name} could not be downloaded: {str(error).partition(chr(10))[0]}",
            "Check the network and the free disk space, then try again.",
        ) from error


def _parse(location: str) -> re.Match[str]:
    match = _FORM.fullmatch(location)
    if not match or ".." in location.split("/"):
        raise InputError(f"{location} is not a hub path.", "Write hf://datasets/OWNER/NAME[@REVISION]/PATH.")
    return match


def repository_of(location: str) -> str:
    return _parse(location)[2]


def download(location: str) -> Path:
    """An `hf://` file or folder."""
    kind, name, revision, inside = _parse(location).groups()
    inside = (inside or "").strip("/")
    patterns = [glob.escape(inside), f"{glob.escape(inside)}/*"] if inside else ["*"]
    path = fetch(name, revision and unquote(revision), patterns, kind or "model") / inside
    if not path.exists():
        raise InputError(f"{name} on the hub has no {inside}.", "Correct the path.")
    return path
