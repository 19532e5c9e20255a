"""The SDK's real client, made blocking, and a real `lab serve` to point it at."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from lab.server.service import service
from lab.server.workspace import AgentWorkspace
from tests.lab.bench import SCORE, SEARCHES, gated


class Agent:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return self._portal.call(self._client.list_tools).tools

    def text(self, tool, /, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        return result.content[0].text, result.is_error

    def __call__(self, tool, /, **arguments):
        text, failed = self.text(tool, **arguments)
        assert not failed, text
        return json.loads(text)

    def error(self, tool, /, **arguments):
        text, failed = self.text(tool, **arguments)
        assert failed, text
        error = json.loads(text)["error"]
        assert error["message"] and error["fix"]
        return error

    def upload(self, name, content):
        text = content if isinstance(content, str) else json.dumps(content)
        return self("upload", file=f"protocols/{name}", text=text)["file"]

    def protocol(self, name, phases=None, *, script=SCORE, score=0.9, inputs=None, **top):
        """By default one gated command that reports `score`, and is kin to no other."""
        self.upload(f"{name}.py", f"{script}\n# {name}\n")
        self.upload(f"{name}.csv", f"id\n{name}\n")
        given = {"script": {"code": f"{name}.py"}, "points": {"data": f"{name}.csv"}, **(inputs or {})}
        whole = {"id": name, "title": "A test", "hypothesis": "It works.", "inputs": given}
        return self.upload(f"{name}.json", {**whole, "phases": phases or {"test": gated(score, "$points")}, **top})

    def run(self, name, *args, **kwargs):
        self("register", file=self.protocol(name, *args, **kwargs))
        return self.finish(name)

    def finish(self, name):
        status = self("run", id=name)
        while "queue" in status:
            status = self("status", id=name, wait=50)
        return status

    def claim(self, name, protocol, **top):
        statement = {"text": "It ran.", "as": "descriptive", "cites": [f"{protocol}/test"]}
        whole = {"id": name, "title": "A claim", "statements": [statement], "prior_work": SEARCHES}
        return self.upload(f"{name}.json", whole | top)


@contextmanager
def _connected(client):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client) as opened:
        yield Agent(portal, opened)


def over_stdio(root, **options):
    arguments = ["-m", "lab", "mcp", "--lab", str(root)]
    return _connected(
        Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ)), **options)
    )


def launched(command, variables):
    """The SDK adds only the few variables that it passes to any server."""
    return _connected(Client(StdioServerParameters(command=command[0], args=command[1:], env=variables)))


def in_process(lab):
    workspace = AgentWorkspace(lab.paths, lab.journal.actor)
    return _connected(Client(service(lambda _: workspace)))


def over_http(url, token, **options):
    @asynccontextmanager
    async def client():
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=240, trust_env=False)
        async with http, Client(streamable_http_client(url, http_client=http), **options) as opened:
            yield opened

    return _connected(client())


@contextmanager
def serving(root, *options, **how):
    """Yields the server's URL."""
    line = [sys.executable, "-m", "lab", "serve", "--lab", str(root), "--port", "0", *options]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **how) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()
    assert server.returncode == 0
