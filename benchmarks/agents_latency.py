"""The latency of each tool of `lab serve`, through the SDK's client, with one agent and with several at once.

python benchmarks/agents_latency.py --agents 1 8 --rounds 3
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from lab import Lab
from lab.server.tokens import Tokens

SCRIPT = "import json; json.dump({'score': 1}, open('metrics.json', 'w')); print('done')"

Timings = dict[str, list[float]]


def protocol(name: str) -> str:
    phase = {
        "steps": {"it": {"use": "command", "run": ["python3", "$script", "$rows"], "metrics": ["score"]}},
        "gate": {"checks": [{"metric": "it.score", "at_least": 1}]},
    }
    inputs = {"script": {"code": "score.py"}, "rows": {"data": "rows.csv"}}
    return json.dumps(
        {"id": name, "title": "One", "hypothesis": "It passes.", "inputs": inputs, "phases": {"p": phase}}
    )


async def work(url: str, token: str, names: list[str], timings: Timings) -> None:
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=300, trust_env=False)
    async with http, Client(streamable_http_client(url, http_client=http)) as client:

        async def call(tool: str, label: str = "", /, **arguments: Any) -> Any:
            began = time.perf_counter()
            result = await client.call_tool(tool, arguments)
            timings[label or tool].append(time.perf_counter() - began)
            assert not result.is_error, result.content
            return json.loads(result.content[0].text)

        for name in names:
            await call("schema")
            await call("instruments", name="command")
            files = {"score.py": f"{SCRIPT} # {name}", "rows.csv": f"id\n{name}\n", "other.csv": "id\nmade-up\n"}
            for file, text in {**files, "protocol.json": protocol(name)}.items():
                await call("upload", file=file, text=text)
            await call("check", file="protocol.json")
            await call("rehearse", file="protocol.json", stand_ins={"rows": "other.csv"})
            await call("register", file="protocol.json")
            await call("run", "run (to queue it)", id=name, wait=0)
            assert (await call("status", "status (until the verdict)", id=name, wait=50))["state"] == "passed"
            await call("status", id=name)
            await call("results", id=name, table="p.it.metrics")
            for tool in ("logs", "log", "show"):
                await call(tool, id=name)
            drafted = await call("new", template="claim", id=name)
            await call("claim", file=drafted["files"][0])


async def together(url: str, lab: Lab, agents: int, rounds: int) -> Timings:
    timings: Timings = defaultdict(list)
    names = [f"agent-{number}-of-{agents}" for number in range(agents)]
    tokens = map(Tokens(lab.paths).issue, names)
    protocols = ([f"{name}-{round_}" for round_ in range(rounds)] for name in names)
    await asyncio.gather(*(work(url, *given, timings) for given in zip(tokens, protocols, strict=True)))
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        os.environ.update({f"XDG_{kind}_HOME": f"{scratch}/{kind}" for kind in ("DATA", "STATE")})
        with Lab.init(Path(scratch, "lab")) as lab:
            Tokens(lab.paths).issue("unused")
            line = [sys.executable, "-m", "lab", "serve", "--lab", str(lab.root), "--port", "0"]
            with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
                try:
                    url = server.stdout.readline().split()[-1]
                    columns = [asyncio.run(together(url, lab, agents, options.rounds)) for agents in options.agents]
                finally:
                    server.terminate()
            kinds = Counter(entry.kind for entry in lab.log())
            lab.verify()
    print("| Tool |", " | ".join(f"{agents} at once: median (slowest) ms" for agents in options.agents), "|")
    for tool in columns[0]:
        figures = (f"{1000 * statistics.median(one[tool]):,.0f} ({1000 * max(one[tool]):,.0f})" for one in columns)
        print(f"| {tool} |", " | ".join(figures), "|")
    expected = sum(options.agents) * options.rounds
    print(f"{expected} experiments left {kinds['cell_finished']} verdicts and {kinds['claimed']} claims, verified")


if __name__ == "__main__":
    main()
