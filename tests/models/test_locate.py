import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from instruments import InputError
from instruments.models.locate import locate, model_files

COMMIT = "c" * 40
READ = (
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
)
UNREAD = ("README.md", "pytorch_model.bin", "vocab.json", "merges.txt", "onnx/config.json", "own.py")
REPOSITORIES = {"maker/good": READ + UNREAD, "maker/pickled": ("config.json", "tokenizer.json", "pytorch_model.bin")}


def folder_with(tmp_path, names):
    (tmp_path / "model" / "onnx").mkdir(parents=True)
    for name in names:
        (tmp_path / "model" / name).write_text("{}")
    return tmp_path / "model"


def test_a_folder_lists_its_own_files_but_for_other_formats_and_the_loader_is_shown_fewer(tmp_path):
    folder = folder_with(tmp_path, (*READ, *UNREAD, ".env", "optimizer.pt"))
    found = locate("model", tmp_path)
    assert (found.path, found.name, found.revision) == (folder, "model", None)
    assert found.files == tuple(sorted((*READ, "vocab.json", "merges.txt", "own.py")))
    assert model_files(folder, "model") == tuple(file for file in READ if not file.startswith(("chat", "generation")))


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("./absent", (), "no model folder"),
        ("model/config.json", READ, "is a file"),
        ("model", READ[2:], "no config.json"),
        ("model", READ[:4], "no tokenizer.json"),
        ("model", REPOSITORIES["maker/pickled"], "Pickled weights"),
        ("model", ("config.json", "tokenizer.json", "model.safetensors.index.json"), "no readable weight_map"),
    ],
)
def test_an_unusable_folder_is_refused(tmp_path, name, files, cause):
    folder_with(tmp_path, files)
    with pytest.raises(InputError, match=cause):
        locate(name, tmp_path)


@pytest.mark.parametrize(("shard", "cause"), [("../outside.safetensors", "own folder"), ("b.safetensors", "no b.safe")])
def test_an_index_must_name_shards_that_are_beside_it(tmp_path, shard, cause):
    folder = folder_with(tmp_path, ("config.json", "tokenizer.json", "a.safetensors", "../outside.safetensors"))
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"x": "a.safetensors", "y": shard}}))
    with pytest.raises(InputError, match=cause):
        locate("model", tmp_path)


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        parts = self.path.split("?")[0].removeprefix("/api/models").strip("/").split("/")
        name = "/".join(parts[:2])
        status, files, body = 200, REPOSITORIES.get(name, ()), "{}"
        if not files:
            status = 503 if name == "maker/down" else 404
        elif parts[2:3] == ["tree"]:
            body = json.dumps([{"type": "file", "path": file, "size": 2, "oid": "0" * 40} for file in files])
        elif parts[2:3] != ["resolve"]:
            body = json.dumps({"id": name, "sha": COMMIT, "siblings": [{"rfilename": file} for file in files]})
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(self.path.encode()).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    """A hub of our own, and a way to call `locate` against it with an empty cache."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests = []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    script = """
import sys
from pathlib import Path
from instruments.models.locate import locate
try:
    found = locate(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])
    print(found.revision, *found.files)
except Exception as error:
    print(type(error).__name__, error)
"""
    settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | settings

    def ask(name, *revision):
        server.requests.clear()
        command = [sys.executable, "-c", script, name, str(tmp_path), *revision]
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip(), server.requests

    yield ask
    server.shutdown()
    server.server_close()


def test_only_what_is_read_is_downloaded_and_a_cached_commit_needs_no_network(hub, tmp_path):
    found, requests = hub("maker/good")
    assert found == " ".join([COMMIT, *READ])
    assert {path.split(f"{COMMIT}/")[1] for path in requests if "/resolve/" in path} == set(READ)
    assert hub("maker/good", COMMIT) == (found, [])
    next(tmp_path.glob("hub/*/snapshots/*/chat_template.jinja")).unlink()  # As an earlier release left the cache.
    assert hub("maker/good", COMMIT)[0] == found


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("maker/absent", "InputError maker/absent is neither a folder nor a model"),
        ("maker/pickled", "InputError The model maker/pickled has no model.safetensors"),
        ("maker/down", "Interruption maker/down could not be downloaded"),
    ],
)
def test_a_wrong_name_is_bad_input_and_a_failing_hub_is_an_interruption(hub, name, error):
    found, requests = hub(name)
    assert found.startswith(error)
    assert not any(path.endswith(".bin") for path in requests)
