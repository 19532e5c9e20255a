import json
import re
import shlex
import subprocess
from random import Random

from tests.docs.pages import blocks, page, shows
from tests.lab.bench import SEARCHES
from tests.server.clients import over_http, serving

PREDICT = """import csv, sys
rows = csv.DictReader(open(sys.argv[1]))
lines = (f"{row['id']},{'urgent' if 'down' in row['text'] else 'calm'}\\n" for row in rows)
open("guesses.csv", "w").writelines(["id,guess\\n", *lines])
"""


def test_the_page_leads_from_a_csv_to_an_agents_sealed_claim(tmp_path):
    random = Random(0)
    rows = (random.choice(["the site is down,urgent", "a new logo,calm"]) for _ in range(400))
    (tmp_path / "tickets.csv").write_text(
        "id,text,label\n" + "".join(f"{n},{n}: {row}\n" for n, row in enumerate(rows))
    )
    (_, _, console), (_, _, client), (_, _, protocol), _ = blocks(page("holdouts.md"))
    *commands, (serve, announced) = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", console, re.MULTILINE)
    for line, shown in commands:
        ran = subprocess.run(shlex.split(line), cwd=tmp_path, capture_output=True, text=True, check=True)
        assert shows(shown, ran.stdout), ran.stdout
    assert serve == "lab --lab lab serve"
    with serving(tmp_path / "lab") as url, over_http(url, ran.stdout.split()[0]) as agent:
        assert re.sub(r":\d+", ":8470", url) == json.loads(client)["mcpServers"]["lab"]["url"] == announced.split()[2]
        assert "holdout" in agent.text("guide")[0]
        assert agent("holdouts", name="tickets")["holdouts"][0]["sample"]["columns"] == ["id", "text", "label"]
        [holdout] = agent("holdouts", name="tickets", sample="protocols/train.csv")["holdouts"]
        assert (holdout["tries_left"], agent("files")["files"].keys()) == (10, {"protocols/train.csv"})
        agent.upload("predict.py", PREDICT)
        assert agent("rehearse", file=agent.upload("p.yaml", protocol))["cells"][0]["state"] == "ran"
        agent("register", file="protocols/p.yaml")
        assert agent.finish("keywords")["state"] == "passed"
        statement = {"text": "It is right on {keywords/test:share.estimate}.", "as": "confirmed"}
        written = {"id": "triage", "title": "Triage", "statements": [statement], "prior_work": SEARCHES}
        claim = agent("claim", file=agent.upload("claim.json", written))
        assert agent.error("unseal", name="tickets")["code"] == "review"
    [made] = claim["statements"]
    assert (claim["state"], made["cells"][0]["labels"][0]) == ("shipped", "sealed")
    assert "That was enforced" in made["findings"][0]["facts"]["Data and scoring"]
