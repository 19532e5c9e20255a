import base64
import json
import os
import re
import shlex
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.registration.pinning import Pinner
from lab.scaffold.guide import GUIDE
from lab.server import answers, calls
from lab.server.tokens import Tokens
from lab.server.tools import TOOLS
from tests.audit.support import cli
from tests.docs.pages import page as manual
from tests.lab.bench import SCORE, command
from tests.server.clients import in_process, launched, over_http, over_stdio, serving

PROTOCOL, SCRIPT, _ON_A_HOLDOUT, AFTER, CLAIM = re.findall(r"```\w+\n(.*?)```", GUIDE.read_text(), re.DOTALL)


def points(first, right, count=10):
    return "x,label\n" + "".join(
        f"{0.6 + row / 1000},{int(row < first + right)}\n" for row in range(first, first + count)
    )


@pytest.fixture(params=["stdio", "http"])
def agent_and_lab(request, bench):
    """A lab of its own, since the failures of other tests would count as tries."""
    lab = bench.lab
    if request.param == "http":
        token = Tokens(lab.paths).issue("ada")
        with serving(lab.root) as url, over_http(url, token) as agent:
            yield agent, lab, "ada"
    else:
        with over_stdio(lab.root) as agent:
            yield agent, lab, lab.journal.actor


def test_the_guides_example_goes_from_registration_through_a_failure_and_a_refused_retry_to_a_claim(agent_and_lab):
    agent, lab, actor = agent_and_lab
    assert agent.text("guide")[0] == GUIDE.read_text()
    assert "phases" in agent("schema")["properties"]
    assert "run" in agent("instruments", name="command")["options"]["properties"]
    file = agent.upload("t/protocol.yaml", PROTOCOL)
    agent.upload("t/points.csv", points(0, right=6))
    stand_ins = {"points": agent.upload("t/made-up.csv", points(100, right=5))}
    agent.upload("t/score.py", SCRIPT.replace('"label"', '"lable"'))
    assert agent("check", file=file)["state"] == "would be accepted"
    assert "KeyError" in agent("rehearse", file=file, stand_ins=stand_ins)["cells"][0]["crash"]["log"]
    agent.upload("t/score.py", SCRIPT)
    assert agent("rehearse", file=file, stand_ins=stand_ins, wait=0)["state"] == "rehearsing"
    rehearsed = agent("rehearse")
    assert rehearsed["cells"][0]["state"] == "ran" and "`--" not in str(rehearsed["advice"])
    unrehearsed = agent.error("rehearse", file=file)
    assert 'stand_ins={"points": FILE}' in unrehearsed["message"] and "`--" not in unrehearsed["fix"]

    registered = agent("register", file=file)
    assert (registered["state"], registered["next"]) == ("registered", ['Run it: `run(id="threshold-test")`.'])
    [cell] = agent.finish("threshold-test")["cells"]
    assert cell["state"] == "failed" and cell["checks"][0].startswith("check share.estimate.low at_least 0.8: missed")

    assert agent.error("run", id="threshold-test")["code"] == "no-retry"
    again = PROTOCOL.replace("id: threshold-test", "id: again")
    softer = agent.upload("t/softer.yaml", again.replace("0.8", "0.5"))
    refusal = agent.error("register", file=softer)
    assert refusal["code"] == "no-retry" and "as: replication" in refusal["fix"] and refusal["entry"]
    assert "0.5" in agent.text("diff", old="threshold-test", new=softer)[0]

    agent.upload("t/points.csv", points(10, right=39, count=40))
    agent("register", file=agent.upload("t/again.yaml", again + AFTER))
    status = agent.finish("again")
    assert status["state"] == "passed"
    assert status["phases"]["test"]["error_budget"] == "try 2 of the question main, at the level 0.83%"
    assert [cell["path"] for cell in status["related_failures"]] == ["threshold-test/test/main"]

    assert "as: failed" in agent("new", template="claim", id="threshold-test")["text"]
    claim = agent.upload("claim.yaml", CLAIM)
    assert agent("claim", file=claim, check=True)["recorded"] is False
    shipped = agent("claim", file=claim)
    assert shipped["state"] == "shipped" and "right on 0.6" in shipped["statements"][0]["text"]
    assert agent("status")["claims"]["threshold-claim"].startswith("shipped")
    assert agent("show", id="again")["actor"] == actor
    entries = lab.log("threshold-test")
    assert {entry.actor for entry in entries} == {actor} and entries[-1].kind == "refused"
    assert "refused: threshold-test by no-retry" in agent("log", id="threshold-test")[-1]
    lab.verify()


def test_every_tool_gives_all_four_hints_as_the_manual_does(served):
    expected = dict.fromkeys(TOOLS, (True, False, True, False))
    for names, *hints in re.findall(r"^\| (`.*`) \| (yes|no) \| (yes|no) \| (yes|no) \|", manual("agents.md"), re.M):
        expected |= dict.fromkeys(re.findall(r"\w+", names), (False, *(hint == "yes" for hint in hints)))
    hints = {tool.name: tool.annotations for tool in served.agent("reader-of-hints").tools()}
    given = {
        name: (h.read_only_hint, h.destructive_hint, h.idempotent_hint, h.open_world_hint) for name, h in hints.items()
    }
    assert given == expected and given["rehearse"] == (False, True, False, True)


def test_a_call_that_outlasts_a_clients_patience_goes_on_and_is_collected(bench, monkeypatch):
    begun, downloaded, pin = threading.Event(), threading.Event(), Pinner.pin
    monkeypatch.setattr(Pinner, "pin", lambda *arguments: begun.set() or (downloaded.wait() and pin(*arguments)))
    with in_process(bench.lab) as agent:
        file = agent.protocol("large")
        with monkeypatch.context() as patch:
            patch.setattr(calls, "PATIENCE_SECONDS", 0.05)
            patch.setattr(calls, "MAX_TICKETS", 3)
            slow = [agent("register", file=file)]
            assert begun.wait(60)
            slow += agent("check", file="absent.yaml"), agent("files")
            assert [answer["state"] for answer in slow] == ["working"] * 3
            assert "collect(ticket=1)" in agent.error("register", file=file)["fix"]
        assert agent("collect", ticket=1, wait=0) == slow[0]
        downloaded.set()
        assert agent("collect", ticket=1)["state"] == agent("collect", ticket=1)["state"] == "registered"
        assert "absent.yaml" in agent.error("collect", ticket=2)["message"]
        assert file in agent("collect", ticket=3)["files"]
        assert "no ticket" in agent.error("collect", ticket=9)["message"]
    assert [entry.kind for entry in bench.lab.log("large")] == ["registered"]


def test_the_command_that_init_prints_carries_what_a_client_drops_and_no_secret(bench, tmp_path, monkeypatch):
    carried = {"HF_HOME": str(tmp_path / "my hub"), "CUDA_VISIBLE_DEVICES": "", "SSH_AUTH_SOCK": "of-an-old-login"}
    secret = {"HF_TOKEN": "hunter2", "https_proxy": "ada:hunter2@proxy.invalid", "MY_API_KEY": "hunter2"}
    for name, value in (carried | secret).items():
        monkeypatch.setenv(name, value)
    said = bench.cli("init", root := tmp_path / "fresh").stdout
    assert "hunter2" not in said and "HF_TOKEN" in said and "https_proxy" in said
    assert not any(b"hunter2" in path.read_bytes() for path in root.rglob("*") if path.is_file())
    [command] = [shlex.split(line) for line in said.splitlines() if " mcp " in line]
    assert json.loads(cli(root, "mcp", "--show-command", "--json").out)["mcp"] == command
    expected = carried | {"SSH_AUTH_SOCK": "of-the-client"}
    script = f"import os\nassert {expected!r}.items() <= os.environ.items()\n{SCORE}"
    with launched(command, {"PATH": os.defpath, "SSH_AUTH_SOCK": "of-the-client"}) as agent:
        assert agent.run("bare", script=script)["state"] == "passed"


def test_a_client_of_the_older_protocol_is_served_too(served):
    assert "command" in served.agent("older", mode="legacy")("instruments")


def test_tables_logs_and_cells_come_in_pages_that_add_up(served):
    agent = served.agent("pager")
    script = "print('x' * 9000 + 'END'); open('t.csv', 'w').write('n,word\\n' + ''.join(f'{n},{\"w\" * 90}\\n' for n in range(500)))"  # noqa: E501
    steps = {"make": command(metrics=[], tables=["t.csv"])}
    agent.run("paged", {"test": {"steps": steps}}, script=script, kind="exploratory")
    assert agent("results", id="paged") == {"tables": ["test.make.t"]}
    numbers, page = [], {"next_offset": 0}
    while "next_offset" in page:
        page = agent("results", id="paged", table="test.make.t", offset=page["next_offset"], limit=1000)
        assert len(json.dumps(page)) <= answers.MAX_CHARACTERS
        numbers += [row[0] for row in page["rows"]]
    assert numbers == list(range(500))
    assert agent("results", id="paged", table="test.make.t", columns=["n"], limit=2)["rows"] == [[0], [1]]
    assert "`word`" in agent.error("results", id="paged", table="test.make.t", columns=["wrod"])["fix"]
    [(name, end)] = agent("logs", id="paged")["ends"].items()
    assert end.endswith("END\n") and len(end) < 9000
    first = agent("logs", id="paged", name=name)
    assert (
        first["text"] + agent("logs", id="paged", name=name, offset=first["next_offset"])["text"]
        == "x" * 9000 + "END\n"
    )

    wide = {"test": {"for_each": {"n": list(range(30))}, "steps": {"make": command("$n")}}}
    first = agent("register", file=agent.protocol("wide", wide, kind="exploratory"))
    cells = first["cells"] + agent("status", id="wide", offset=first["next_offset"])["cells"]
    assert [cell["path"] for cell in cells] == [f"wide/test/{n}" for n in range(30)]
    assert first["phases"]["test"]["cells"] == {"registered": 30}


def test_a_mistaken_call_is_told_what_to_change_and_does_nothing(served):
    agent = served.agent("clumsy")
    assert "`register`" in agent.error("regster")["fix"]
    assert "file, check" in agent.error("claim", file="a.yaml", dry_run=True)["fix"]
    assert "`id`" in agent.error("run")["message"]
    assert 'new(template="claim", id=ID)' in agent.error("new", template="claim")["fix"]
    assert "either" in agent.error("upload", file="a.txt")["fix"]
    assert "base64" in agent.error("upload", file="a.txt", base64="not base64!")["fix"]
    assert agent("files") == {"files": {}}
    file = agent.upload("bad.yaml", "id: x\ntitle: y\nphasse: {}\n")
    assert agent.error("check", file=file)["message"].startswith("protocols/bad.yaml:3:")


def test_a_binary_file_arrives_whole_in_pieces_and_within_the_quota(served):
    agent, content = served.agent("uploader"), bytes(range(256)) * 1500
    served.settings("[serve]\nupload_mib = 1")
    piece = {"file": "data/big.bin", "base64": base64.b64encode(content).decode(), "append": True}
    agent("upload", **piece)
    agent("upload", **piece)
    assert "1 MiB" in agent.error("upload", **piece)["message"]
    assert (served.lab.paths.uploads / "uploader/data/big.bin").read_bytes() == content * 2
    assert "is a file" in agent.error("upload", file="data/big.bin/x", text="")["message"]
    agent("remove", file="data/big.bin")
    assert not any((served.lab.paths.uploads / "uploader").iterdir())
    agent("upload", **piece)
    assert agent("files") == {"files": {"data/big.bin": len(content)}}


def test_every_template_that_needs_no_model_passes_its_check_on_a_served_lab(served):
    agent = served.agent("copier")
    for template in ("benchmark", "compare-systems", "paired-comparison"):
        made = agent("new", template=template)
        assert agent("files", file=made["files"][0])["text"] == made["text"]
        assert agent("check", file=made["files"][0])["state"] == "would be accepted"


def test_a_run_outlives_the_client_and_its_server_and_withdrawing_stops_it(bench):
    script = "import time; time.sleep(600)"
    with over_stdio(bench.lab.root) as agent:
        for_the_model = [tool.model_dump(exclude_none=True, exclude={"annotations"}) for tool in agent.tools()]
        assert len(json.dumps(for_the_model)) < 11_000
        assert "protocols/lab.toml" in agent.error("upload", file="lab.toml", text="")["fix"]
        agent("register", file=agent.protocol("slow", script=script))
        assert "queue" in agent("run", id="slow", wait=0)
    with over_stdio(bench.lab.root) as agent:
        while (status := agent("status", id="slow", wait=0.2))["cells"][0]["state"] != "running":
            assert "queue" in status
        [cell] = agent("withdraw", id="slow", reason="Too slow.")["cells"]
    assert cell["failure"] and bench.lab.queue() == []


def test_init_writes_the_guide_and_schemas_and_keeps_a_projects_own_guide(bench, tmp_path):
    made = json.loads(bench.cli("init", tmp_path / "fresh", "--json").stdout)
    assert (tmp_path / "fresh/AGENTS.md").read_text() == GUIDE.read_text()
    assert "phases" in json.loads((tmp_path / "fresh/protocols/protocol.schema.json").read_text())["properties"]
    assert "mcp" in made["mcp"] and made["mcp"][-2:] == ["--lab", str(tmp_path / "fresh")]
    own = bench.write("AGENTS.md", "Ours.")
    assert "protocols/AGENTS.md" in bench.cli("init", bench.folder).stdout
    assert own.read_text() == "Ours." and (bench.folder / "protocols/AGENTS.md").is_file()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 3000), st.integers(0, 3000), st.integers(0, 60_000))
def test_any_answer_fits_and_says_how_much_it_leaves_out(items, names, letters):
    whole = {"list": ["an item"] * items, "names": dict.fromkeys(map(str, range(names)), 1), "text": "x" * letters}
    text = answers.as_text(whole)
    shown = json.loads(text)
    assert len(text) <= answers.MAX_CHARACTERS
    kept = shown["list"].count("an item")
    assert kept == items or shown["list"][-1] == f"[{items - kept:,} more]"
    assert shown["names"].pop("[more]", 0) + len(shown["names"]) == names
