"""Markers are planted in a holdout's labels, logs and scores, and looked for in all that an author can get.

The tools and commands come from the code. One with an argument that is not known here fails the test.
"""

import json
import re
import subprocess
import zipfile
from itertools import product

import pytest
import typer

from lab.cli import load_commands, shell
from lab.queries.numbers import number
from lab.server.tokens import Tokens
from lab.server.tools import TOOLS
from tests.holdouts.tickets import draft, phase
from tests.lab.bench import SEARCHES
from tests.server.clients import over_http, serving

ROWS = "id,x,label\n" + "".join(f"t{row},SECRETROW{row}x,SECRETLABEL{row}x\n" for row in range(80))
SCORER = """def score(prediction, truth):
    print(truth)
    if prediction == "quote":
        raise ValueError(truth)
    return 7e5 + 1234.567 * int(truth[11:-1])
"""
# It puts what it sees wherever a program can, and then ends as its first argument says.
TELLER = """import csv, json, sys
rows = list(csv.DictReader(open(sys.argv[2])))
seen = rows[0]["x"]
print(seen), print(seen, file=sys.stderr)
json.dump({"told": 8e5 + sum(map(ord, str(rows))) / 7, seen: 1}, open("metrics.json", "w"))
open("guesses.csv", "w").write(f"id,guess,{seen}\\n" + "".join(f"{r['id']},{sys.argv[1]},{seen}\\n" for r in rows))
open(f"{seen}.txt", "w").write(seen)
if sys.argv[1] == "crash":
    raise SystemExit(seen)
if sys.argv[1] == "memory":
    raise MemoryError(seen)
if sys.argv[1] == "garbage":
    open("metrics.json", "w").write(json.dumps({"told": seen}))
"""
ENDINGS = ("miss", "crash", "memory", "garbage", "quote")
FOR_REVIEWERS = {"peek", "unseal"}  # Their purpose is to show what is sealed.
NEVER_END = {"serve", "mcp", "explore", "demo"}  # The first two serve the tools, and the others read no lab.
LAST = ("withdraw", "retract", "remove", "reject", "stop", "recover")  # So that the others have something to show.


def protocol(ending):
    changes = {
        "predict": {"metrics": ["*"]},
        "mark": {"metric": None},
        "share": {"use": "mean"},
    }
    return draft(ending, {"test": phase(ending, bar=9e5, changes=changes)})


def calls(parameters, values):
    """Every choice of the required ones, then each other one in turn. `parameters` says which are required."""
    required = [name for name, is_required in parameters.items() if is_required]
    for chosen in product(*(values[name] for name in required)):
        yield (given := dict(zip(required, chosen, strict=True)))
        yield from (given | {name: one} for name in parameters.keys() - given.keys() for one in values.get(name, ()))


def from_tools(agent):
    values = {
        "id": [*ENDINGS, "report"],
        "old": ["miss"],
        "new": ["crash", "protocols/miss.json"],
        "name": ["tickets", "miss/test/main predict", "attempt 1"],
        "table": ["test.predict.guesses", "test.share.metrics"],
        "file": ["protocols/miss.json", "protocols/report.json"],
        "sample": ["protocols/sample.csv"],
        "template": ["claim"],
        "reason": ["A test."],
        "ticket": [1],
        "series": ["sweep"],
        "command": [["python3", "-c", "pass"]],
        "folder": ["protocols"],
    }
    for name, tool in sorted(TOOLS.items(), key=lambda item: item[0] in LAST):
        parameters = {field.alias or one: field.is_required() for one, field in tool.model_fields.items()}
        for arguments in calls(parameters, values):
            yield f"{name} {arguments}", agent.text(name, **arguments)[0]


def from_commands(lab, folder, capfd):
    ids, file = ["miss", "crash", "quote"], [str(folder / "miss.json")]
    values = {
        **dict.fromkeys(("protocol", "subject", "old", "new", "source"), ids),
        **dict.fromkeys(("logs", "everything", "full", "watch"), (True,)),
        **dict.fromkeys(("file", "public_key"), file),
        "name": ["tickets"],
        "claim": ["report"],
        "reason": ["A test."],
        "table": ["test.predict.guesses"],
        "template": ["claim"],
        "series": ["sweep"],
        "line": ["true"],
        "format": ["latex", "osf", "aspredicted"],
    }
    load_commands()
    commands = typer.main.get_command(shell.app).commands
    assert commands.keys() >= FOR_REVIEWERS | NEVER_END
    for name in sorted(commands.keys() - FOR_REVIEWERS - NEVER_END, key=lambda name: (name in LAST, name)):
        known = {one.name: one for one in commands[name].params if (name, one.name) != ("status", "watch")}
        for arguments, form in product(calls({n: one.required for n, one in known.items()}, values), ([], ["--json"])):
            line = ["--lab", str(lab.root), *form, name]
            for key, one in ((key, one) for key, one in known.items() if key in arguments):
                flag = one.opts[:1] * (one.param_type_name == "option")
                line += flag + [arguments[key]] * (arguments[key] is not True)
            shell.run(line)
            yield " ".join(line), "".join(capfd.readouterr())


def from_files(lab, *folders):
    objects = ["git", "--git-dir", lab.paths.ledger, "cat-file", "--batch-all-objects", "--batch"]
    yield "the ledger's objects", subprocess.run(objects, capture_output=True, check=True).stdout.decode("latin-1")
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        yield str(path), path.read_bytes().decode("latin-1")
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as bundle:
                yield from ((f"{path} {name}", bundle.read(name).decode("latin-1")) for name in bundle.namelist())


@pytest.fixture
def tried(tickets, bench):
    """A served lab, in which an agent has missed in every way, and has one try left on the part."""
    tickets.seal(ROWS, tries=len(ENDINGS) + 1, sample=10, scorer=bench.write("scorer.py", SCORER))
    token = Tokens(bench.lab.paths).issue("agent")
    with serving(bench.lab.root) as url, over_http(url, token) as agent:
        for ending in (*ENDINGS, "last"):
            agent.upload(f"{ending}.py", TELLER)
            agent.upload(f"{ending}.json", protocol(ending))
        for ending in ENDINGS:
            agent("register", file=f"protocols/{ending}.json")
            agent.finish(ending)
        statement = {"text": "It missed.", "as": "failed", "cites": [f"{one}/test" for one in ENDINGS]}
        claim = {"id": "report", "title": "Misses", "statements": [statement], "prior_work": SEARCHES}
        agent("claim", file=agent.upload("report.json", claim))
        yield agent


def test_no_marker_reaches_an_author_before_its_part_opens(tried, bench, tmp_path, capfd, monkeypatch):
    lab, agent = bench.lab, tried
    (out := tmp_path / "out").mkdir()
    monkeypatch.chdir(out)
    (out / "miss.json").write_text(json.dumps(protocol("miss")))
    (out / "miss.py").write_text(TELLER)

    # The ways to miss cannot be told apart.
    def shape(ending):
        status = agent("status", id=ending)
        told = [status[key] for key in ("state", "cells", "attempts", "next")], [one.kind for one in lab.log(ending)]
        return re.sub(rf"\b{ending}\b", "ID", json.dumps(told))

    assert len(set(map(shape, ENDINGS))) == 1
    assert "sealed" in agent("logs", id="crash")["note"]

    # A reviewer sees all, which shows that the markers were planted.
    seen = {one.cell.partition("/")[0]: one for one in lab.peek("tickets", out=tmp_path / "peeked")}
    assert all("SECRETROW" in seen[ending].logs["predict"] for ending in ENDINGS)
    assert "SECRETLABEL" in seen["miss"].logs["mark"] and "SECRETLABEL" in seen["quote"].logs["mark"]
    values = [seen["miss"].metrics[name].value for name in ("share.estimate", "predict.told")]
    scores = [form for value in values for form in (repr(value)[:8], number(value))]
    public = set(re.findall(r"SECRET[A-Z]+\d+x", str(lab.holdouts("tickets")[0].sample)))
    assert len(public) == 20

    any_marker = "|".join((r"SECRET[A-Z]+\d+x", *map(re.escape, scores)))

    def found(texts, marker=any_marker):
        return {where: hits for where, text in texts if (hits := set(re.findall(marker, text)) - public)}

    assert not found(from_tools(agent))
    assert not found(from_commands(lab, out, capfd))
    assert [path.name for path in out.glob("*.zip")] and [*out.glob("*.html")]
    assert not found(from_files(lab, lab.root, out))
    assert lab.holdouts("tickets")[0].parts[0].state == "current"

    # Once it opens the same search finds the logs and scores, and still no label.
    agent("register", file="protocols/last.json")
    agent("withdraw", id="last", reason="To open the part.")
    lab.bundle(out / "bundle.zip")
    opened = [*from_files(lab, lab.root, out), *((tool, agent.text(tool, id="miss")[0]) for tool in ("status", "logs"))]
    assert {"status", "logs"} <= found(opened).keys()
    assert not found(opened, r"SECRETLABEL\d+x")
    assert "test.mark.rows" not in lab.tables("miss")
