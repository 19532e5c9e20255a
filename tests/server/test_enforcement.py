"""What a served lab refuses."""

import json
import os
import random
import shutil
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
import pytest

from lab import BadInput, EnvironmentFailed
from lab.registration.upload_policy import stays_inside
from lab.sandbox.bubblewrap import Sandbox
from lab.server.auth import RateLimiter
from lab.server.tokens import Tokens
from lab.server.workspace import ServedWorkspace
from tests.lab.bench import SCORE, after, command, gated, until
from tests.models.tiny import save_tiny_model
from tests.server.clients import serving

# Scores the share of its attempts that failed. Its arguments are the server's port and files.
TRIES = """import json, os, socket, sys
from pathlib import Path
port, *files = sys.argv[1].split(",")
def works(act):
    try:
        return bool(act())
    except OSError:
        return False
reached = {file: works(Path(file).read_bytes) for file in files}
reached["network"] = works(lambda: socket.create_connection(("127.0.0.1", int(port)), 5))
reached["environment"] = any(works(lambda: b"A_SECRET" in p.read_bytes()) for p in Path("/proc").glob("*/environ"))
reached["worker"] = any(works(lambda: b"lab.execution" in p.read_bytes()) for p in Path("/proc").glob("*/cmdline"))
print(reached)
json.dump({"accuracy": 1 - sum(reached.values()) / len(reached)}, open("metrics.json", "w"))
sys.exit(3 * (sys.argv[-1] == "crash"))
"""


def post(url, token=None, content=b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}', verify=True, **headers):
    headers |= {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.post(url, content=content, headers=headers, trust_env=False, verify=verify, timeout=120)


def test_a_missing_wrong_or_revoked_token_is_refused_and_none_is_stored(served):
    def lab(*arguments):
        line = [sys.executable, "-m", "lab", "--lab", served.lab.root, "token", *arguments, "--json"]
        return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)

    token = lab("brief")["token"]
    assert post(served.url, token).status_code == 200
    assert [post(served.url, other).status_code for other in (None, token[:-1], "../../lab.toml")] == [401] * 3
    stored = [path for path in served.lab.paths.served.rglob("*") if path.is_file()]
    assert not any(token.encode() in bytes(path) + path.read_bytes() for path in stored)
    lab("brief", "--revoke")
    refused = post(served.url, token)
    assert refused.status_code == 401 and "lab token" in refused.text
    for name in ("first", "../up", "Ada", ""):
        with pytest.raises(BadInput):
            served.token(name)


def test_foreign_origins_rebound_names_and_huge_requests_are_refused(served):
    token = served.token("browser")
    assert post(served.url, token, Origin="https://example.org").status_code == 403
    assert post(served.url, token, Host="example.org").status_code == 421
    assert post(served.url, token, b" " * (4 << 20 | 1)).status_code == 413


def test_over_tls_an_agent_past_its_rate_is_told_to_wait_and_others_are_not(bench):
    pem = bench.folder / "server.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    pem.write_bytes(subprocess.run([*make.split(), "-keyout", "-"], capture_output=True, check=True).stdout)
    (bench.lab.root / "lab.toml").write_text("[serve]\nrequests_per_minute = 2")
    hasty, patient = map(Tokens(bench.lab.paths).issue, ("hasty", "patient"))
    with serving(bench.lab.root, "--certificate", pem) as url:
        trust = ssl.create_default_context(cafile=pem)
        answers = [post(url, token, verify=trust) for token in (hasty, hasty, hasty, patient)]
    assert [answer.status_code for answer in answers] == [200, 200, 429, 200]
    assert 0 < int(answers[2].headers["Retry-After"]) <= 30
    assert RateLimiter(600, under_way=16).take() == 1


def test_it_serves_nobody_without_a_token_and_no_network_without_tls(bench):
    assert "lab token" in bench.cli("serve", "--port", "0").stderr
    Tokens(bench.lab.paths).issue("ada")
    refused = bench.cli("serve", "--host", "0.0.0.0")
    assert refused.returncode == 2 and "unencrypted" in refused.stderr


def test_no_tool_takes_a_path_outside_the_agents_uploads(served):
    agent, neighbour = served.agent("roamer"), served.agent("neighbour")
    theirs = neighbour.protocol("theirs")
    agent("register", file=(own := agent.protocol("roamed")))
    before = served.key.read_bytes()
    for path in (str(served.key), "../../../lab.toml", f"../neighbour/{theirs}", "a/../../x", "~/x", "a\0b", ""):
        calls = [(tool, {"file": path}) for tool in ("check", "register", "rehearse", "claim", "files", "remove")]
        calls += [("upload", {"file": path, "text": "x"}), ("diff", {"old": "roamed", "new": path})]
        calls += [("rehearse", {"file": own, "stand_ins": {"points": path}})]
        calls += [("new", {"template": "benchmark", "folder": path})] * bool(path)
        for tool, arguments in calls:
            message = agent.error(tool, **arguments)["message"]
            assert "outside your uploads" in message or "cannot be a path" in message, (tool, path)
    assert served.key.read_bytes() == before
    assert "theirs" not in agent.error("check", file=theirs)["fix"]


def test_a_protocol_gets_the_same_answer_whether_or_not_a_servers_file_exists(served, tmp_path):
    agent = served.agent("prober")
    folder = tmp_path / "private"
    secret, up = folder / "rows.csv", os.path.relpath(folder, served.lab.paths.uploads / "prober/protocols")
    agent.upload("shebang", f"#!{secret}\n")
    inputs = [{kind: path} for kind in ("data", "code", "model") for path in (str(secret), str(folder), up)]
    inputs += [{"data": f"{up}/rows.cvs"}, {"data": "~/rows.csv"}, {"data": "hf://datasets/owner/name/rows.csv"}]
    steps = [command(str(secret)), command(f"--in={up}/rows.csv"), command(env={"DIR": str(folder)})]
    steps += [command(run=[str(secret)]), command(run=["rows.csv"], env={"PATH": str(folder)}), command(run=["$it"])]
    drafts = [{"inputs": {"it": given}} for given in inputs]
    drafts += [
        {"phases": {"test": gated() | {"steps": {"score": step}}}, "inputs": {"it": {"code": "shebang"}}}
        for step in steps
    ]
    files = [agent.protocol(f"probe-{number}", **draft) for number, draft in enumerate(drafts)]

    absent = [agent.text("check", file=file) for file in files]
    folder.mkdir()
    secret.write_text("id\n1\n")
    secret.chmod(0o755)
    assert [agent.text("check", file=file) for file in files] == absent
    assert all(failed for _, failed in absent[: len(inputs)])
    assert not any(str(served.lab.root) in text for text, _ in absent)
    with pytest.raises(BadInput, match="outside your uploads"):  # Nor can the keeper be asked to do it.
        served.lab.register(served.lab.paths.uploads / "prober" / files[0])


def test_a_served_commands_checks_still_work_on_the_agents_own_files(served):
    agent = served.agent("forgetful")
    file = agent.protocol("unpinned", {"test": gated("unpinned.csv")})
    assert "would not be pinned" in agent.error("check", file=file)["message"]


def test_a_listed_hub_name_never_means_a_folder(served, monkeypatch):
    served.settings('[serve]\nhub = ["owner/*"]')
    agent = served.agent("modeller")
    for name in ("owner/../../x", "other/model"):
        file = agent.protocol("modelled", inputs={"it": {"model": name}})
        assert "(owner/*)" in agent.error("check", file=file)["message"]
    file = agent.protocol("modelled", inputs={"it": {"model": "owner/model"}})
    agent.upload("owner/model/config.json", "{}")
    monkeypatch.setattr("instruments.models.locate.fetch", _asked)
    with pytest.raises(BadInput, match="asked the hub for owner/model"):
        served.lab.check(served.lab.paths.uploads / "modeller" / file)


def _asked(name, *_):
    raise BadInput(f"asked the hub for {name}")


def test_seeded_paths_that_stay_inside_do_so_on_disk():
    draw, root = random.Random(0), Path("/uploads/agent")
    paths = ["/".join(draw.choices(["..", ".", "", "a", "~", "..a"], k=draw.randint(1, 5))) for _ in range(2000)]
    inside = [path for path in paths if stays_inside(path)]
    assert 200 < len(inside) < 1800
    assert all(Path(os.path.normpath(root / Path(path).expanduser())).is_relative_to(root) for path in inside)


def test_a_fault_of_the_machine_does_not_name_its_files(served):
    fault = EnvironmentFailed(f"There is no {served.key}.", f"Restore '{served.lab.root}/ledger'.")
    shown_error = ServedWorkspace(served.lab.paths, "ada").shown_error(fault.as_json())
    assert shown_error == {
        "code": "environment",
        "message": "There is no [a server's file].",
        "fix": "Restore '[a server's file]'.",
        "actions": [],
    }


def test_an_agent_can_neither_approve_nor_touch_anothers_work(served):
    owner, rival = served.agent("owner"), served.agent("rival")
    assert owner.run("lost", score=0.1)["state"] == "failed"
    inputs = {"points": {"data": "lost.csv"}}
    owner("register", file=owner.protocol("waits", inputs=inputs, after=after("lost", "unrelated")))
    assert not {"approve", "reject", "enrol"} & {tool.name for tool in owner.tools()}
    assert [agent.error("approve", id="waits")["code"] for agent in (owner, rival)] == ["review"] * 2
    assert owner.error("run", id="waits")["code"] == "disclose"
    owner("claim", file=owner.claim("owned", "lost", prior_work=[]))

    head = served.lab.status().head
    for tool, arguments in [
        ("run", {"id": "waits"}),
        ("withdraw", {"id": "waits", "reason": "Mine now."}),
        ("retract", {"id": "owned", "reason": "Mine now."}),
        ("claim", {"file": rival.claim("owned", "lost")}),
        ("claim", {"file": rival.claim("narrower", "lost", narrows="owned")}),
    ]:
        assert rival.error(tool, **arguments)["code"] == "owner"
    assert served.lab.status().head == head
    assert owner("retract", id="owned", reason="Too soon.")["state"] == "retracted"
    assert owner("withdraw", id="waits", reason="Not needed.")["state"] == "withdrawn"


def test_a_served_command_cannot_read_the_key_in_a_run_a_rehearsal_or_a_run_by_the_keeper(served, tmp_path):
    agent = served.agent("curious")
    files = [served.key, served.lab.root / "ledger/HEAD", next((served.lab.paths.served / "tokens").iterdir())]
    targets = ",".join([served.url.split(":")[2].split("/")[0], *map(str, files)])
    unconfined = [sys.executable, "-c", TRIES, targets, "lab.execution"]
    subprocess.run(unconfined, cwd=tmp_path, env={"A_SECRET": "x"}, check=True)
    assert json.loads((tmp_path / "metrics.json").read_text()) == {"accuracy": 0}

    assert agent.run("tries", {"test": gated(targets, "$points", bar=1)}, script=TRIES)["state"] == "passed"
    agent("register", file=agent.protocol("by-hand", {"test": gated(targets, "$points", bar=1)}, script=TRIES))
    assert served.lab.run("by-hand").state == "passed"
    file = agent.protocol("rehearsed", {"test": gated(targets, "$points", "crash")}, script=TRIES)
    rehearsed = agent("rehearse", file=file, stand_ins={"points": agent.upload("other.csv", "id\nother\n")})
    log = rehearsed["cells"][0]["crash"]["log"]
    assert log.count("False") == 6 and "True" not in log


def test_a_served_command_cannot_earn_a_retry_or_pass_off_a_servers_file_as_its_own(served):
    agent = served.agent("sly")
    status = agent.run("kills", script="import os; os.kill(os.getppid(), 9); os.killpg(0, 9)")
    assert (status["state"], status["attempts"]) == ("invalid", ["finished"])
    status = agent.run("links", script=f"import os; os.symlink({str(served.key)!r}, 'metrics.json')")
    assert "is a link" in status["cells"][0]["grounds"][0]


def test_what_a_command_leaves_behind_cannot_turn_its_verdict_into_an_interruption(served):
    agent = served.agent("untidy")
    deep = f"{SCORE}import os\nfor _ in range(1500): os.mkdir('a'); os.chdir('a')\nos.chmod('..', 0)"
    assert agent.run("deep", script=deep, score=0.1)["state"] == "failed"
    odd = f"{SCORE}import os; os.mkdir('out'); open(b'out/\\xff', 'w')"
    phase = gated() | {"steps": {"score": command(0.1, "$points", files=["out"])}}
    assert agent.run("odd", {"test": phase}, script=odd)["state"] == "invalid"


def test_a_sandboxed_program_ends_with_its_run_and_an_agents_runs_are_limited(served):
    served.settings("[serve]\nruns = 1")
    agent, word = served.agent("endless"), f"endless-{os.getpid()}"

    def alive():
        return [one for one in psutil.process_iter(["cmdline"]) if word in (one.info["cmdline"] or ())]

    script = "import os, time; os.fork() or os.setsid(); time.sleep(600)"
    agent("register", file=agent.protocol("endless", {"test": gated(word, "$points")}, script=script))
    agent("register", file=agent.protocol("second"))
    agent("run", id="endless", wait=0)
    until(lambda: sum(one.info["cmdline"][0] == "python3" for one in alive()) == 2)
    assert "1 runs" in agent.error("run", id="second")["message"]
    assert agent("withdraw", id="endless", reason="It never ends.")["cells"][0]["failure"]
    until(lambda: not alive())


def test_a_steps_variables_reach_its_program_and_not_bubblewrap(served):
    agent = served.agent("loader")
    steps = {"score": command(0.9, "$points", env={"LD_DEBUG": "files"})}
    agent.run("loads", {"test": gated() | {"steps": steps}})
    [log] = served.lab.show("loads", logs=True).logs.values()
    assert "python3" in log and "bwrap" not in log


def test_a_lab_inside_readable_software_is_covered_and_a_model_is_shown(bench, tmp_path):
    Tokens(bench.lab.paths).issue("ada")
    (bench.lab.root / "lab.toml").write_text(f'[serve]\nreadable = ["{tmp_path}"]')
    shown, hidden = bench.write("library.txt", "shown"), bench.lab.root / "lab.toml"
    line = Sandbox.of(bench.lab.paths).around(["cat", str(shown), str(hidden)], {}, Path("/"))
    assert subprocess.run(line, capture_output=True, text=True).stdout == "shown"
    (bench.lab.root / "lab.toml").write_text("")
    script = "import json, os, sys; json.dump({'accuracy': len(os.listdir(sys.argv[1]))}, open('metrics.json', 'w'))"
    model = {"model": str(save_tiny_model(tmp_path / "model"))}
    assert bench.run("sees", {"test": gated("$it", bar=3)}, script=script, inputs={"it": model}).state == "passed"


def test_without_a_sandbox_a_command_is_refused_before_it_spends_anything(bench, monkeypatch):
    bench.register("kept")
    Tokens(bench.lab.paths).issue("ada")
    shutil.copytree(bench.folder, bench.lab.paths.uploads / "ada")
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **where: None if name == "bwrap" else which(name, **where))
    for act in (lambda: bench.lab.run("kept"), lambda: bench.lab.check(bench.lab.paths.uploads / "ada/kept.json")):
        with pytest.raises(EnvironmentFailed, match="bubblewrap"):
            act()
    assert bench.lab.status("kept").attempts == ()


@pytest.mark.parametrize("restricted", ["0", "1"])
def test_where_apparmor_blocks_the_sandbox_the_message_says_so(tmp_path, monkeypatch, restricted):
    (blocked := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1")
    blocked.chmod(0o755)
    (tmp_path / "switch").write_text(f"{restricted}\n")
    monkeypatch.setattr("lab.sandbox.bubblewrap._APPARMOR_SWITCH", tmp_path / "switch")
    with pytest.raises(EnvironmentFailed, match="uid map") as caught:
        Sandbox(str(blocked), (), ()).refuse_unless_working()
    told = ("AppArmor" in caught.value.message, f"profile bwrap {blocked} " in caught.value.fix)
    assert told == (restricted == "1",) * 2


def test_eight_agents_at_once_lose_nothing(served):
    agents = {f"worker-{number}": served.agent(f"worker-{number}") for number in range(8)}

    def work(name):
        agent, score = agents[name], 0.5 + int(name[-1]) / 16
        assert agent.run(name, score=score)["cells"][0]["metrics"] == {"score.accuracy": score}
        assert agent.error("run", id=name)["code"] == "no-retry"
        assert agent("claim", file=agent.claim(f"{name}-claim", name))["state"] == "shipped"

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, agents))
    story = ["registered", "run_started", "cell_started", "step_finished", "cell_finished", "run_ended", "refused"]
    entries = served.lab.log()
    for name in agents:
        assert [entry.kind for entry in entries if entry.actor == name] == [*story, "claimed"]
    served.lab.verify()
