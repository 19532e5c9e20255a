"""The command with which an MCP client starts `lab mcp`. It carries variables, since clients pass on only a few."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

# Where the key and the software are. These replace what a client gives.
_FIXED = re.compile("XDG_(DATA|STATE)_HOME|PATH|PYTHONPATH|LD_LIBRARY_PATH|VIRTUAL_ENV|CONDA_PREFIX")
# These may change from one login to the next, so a client's own values are preferred.
_FALLBACK = re.compile(
    "XDG_(CACHE|CONFIG)_HOME|TMPDIR|LANG|LC_ALL|LAB_ACTOR|SSH_AUTH_SOCK|GIT_CONFIG_GLOBAL|RAY_ADDRESS|TORCH_HOME"
    "|HF_(HOME|ENDPOINT|TOKEN_PATH|(HUB|XET|ASSETS|DATASETS)_CACHE|HUB_OFFLINE)|HUGGINGFACE_HUB_CACHE"
    "|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|CUDA_(DEVICE_ORDER|HOME)|(OMP|MKL|OPENBLAS)_NUM_THREADS"
    "|UV_(CACHE_DIR|CONFIG_FILE|OFFLINE|INDEX|DEFAULT_INDEX|INDEX_STRATEGY)|(UV|PIP)_((EXTRA_)?INDEX_URL|FIND_LINKS)"
    "|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO|(?i:(https?|all|no)_proxy)"
)
_MAY_BE_SECRET = re.compile("HF_TOKEN|HUGGING_FACE_HUB_TOKEN|GIT_SSH_COMMAND|RAY_AUTH_TOKEN")
_ADDRESS = re.compile("(?i:.*_proxy)|HF_ENDPOINT|RAY_ADDRESS|(UV|PIP)_(.*INDEX(_URL)?|FIND_LINKS)")


class Launch(NamedTuple):
    command: list[str]
    withheld: list[str]  # The names of variables that the server may need, and whose values may be secret.


def launch(root: Path) -> Launch:
    fixed, fallbacks, withheld = [], [], []
    for name, value in sorted(os.environ.items()):
        if _FIXED.fullmatch(name):
            fixed.append(f"{name}={value}")
        elif _MAY_BE_SECRET.fullmatch(name) or (_ADDRESS.fullmatch(name) and re.search("[@?]", value)):
            withheld.append(name)
        elif _FALLBACK.fullmatch(name):
            fallbacks += ["--fallback", f"{name}={value}"]
    server = [sys.executable, "-P", "-m", "lab", "mcp", *fallbacks, "--lab", str(root)]
    return Launch(["/usr/bin/env", *fixed, *server], withheld)
