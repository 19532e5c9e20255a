TRAIN = """import json, os, sys
lr, seen = float(sys.argv[1].removeprefix("lr=")), sum(map(os.path.exists, sys.argv[2:]))
json.dump({"loss": lr, "seen": seen}, open("metrics.json", "w"))
"""


def test_a_served_agent_sweeps_ranks_and_drafts_with_only_its_own_files(served):
    agent = served.agent("explorer")
    agent.upload("project/train.py", TRAIN)
    agent.upload("points.csv", "id,x\nexplored,1\n")
    outside = "../../../../../lab.toml"
    command = ["python3", "train.py", "lr={lr}", "../points.csv", outside, str(served.key)]
    status = agent("try", series="lr", command=command, folder="protocols/project", sweep={"lr": ["2", "1"]}, wait=50)
    while "queue" in status:
        status = agent("status", id="lr-1", wait=50)
    assert [cell["metrics"] for cell in status["cells"]] == [{"run.loss": lr, "run.seen": 1} for lr in (2, 1)]
    assert [*served.lab.show("lr-1").protocol["inputs"]] == ["code", "points"]

    board = agent("leaderboard", name="lr")
    assert [row["settings"] for row in board["rows"]] == ["lr=1", "lr=2"]
    assert board["next"] == ['`new(id="lr-1")` drafts a protocol to confirm the best.']
    draft = agent("new", id="lr-1")
    assert "code: {code: .tried/lr-1/code/project}" in draft["text"]
    assert agent("check", file=agent.upload("bar.yaml", draft["text"].replace("BAR", "1.5")))["id"] == "confirm-lr-1"

    assert "outside your uploads" in agent.error("try", series="lr", command=["ls"], folder="..")["message"]
    assert (
        "no file"
        in agent.error("try", series="lr", command=["ls"], folder="protocols/project", data=[outside])["message"]
    )
    assert served.agent("another-explorer").error("new", id="lr-1")["code"] == "owner"
