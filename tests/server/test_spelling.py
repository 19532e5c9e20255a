import ast
import pickle
import re
from pathlib import Path

import pytest

import lab
from lab.schema.fixes import advise
from lab.server.spelling import for_agents
from lab.server.tools import TOOLS


@pytest.mark.parametrize(
    ("fix", "command", "call"),
    [
        (advise("{run}", id="my-test"), "lab run my-test", 'run(id="my-test")'),
        (advise("{new}", template="claim", id="a.1"), "lab new claim --from a.1", 'new(template="claim", id="a.1")'),
        (advise("{claim}", file=None), "lab claim FILE", "claim(file=FILE)"),
        (advise("{diff}", old="first", new=None), "lab diff first FILE", 'diff(old="first", new=FILE)'),
        (advise("{withdraw}", id="first"), "lab withdraw first", 'withdraw(id="first", reason=TEXT)'),
        (advise("{status}"), "lab status", "status"),
        (
            advise("{rehearse}", file=None, simulate=None),
            "lab rehearse FILE --with FILE",
            "rehearse(file=FILE, simulate={...})",
        ),
        (
            advise("{rehearse}", stand_ins={"x": None}),
            "lab rehearse --stand-in x=PATH",
            'rehearse(stand_ins={"x": FILE})',
        ),
        (advise("{approve:follow_up}", id="first"), "lab approve first --follow-up", "lab approve first --follow-up"),
    ],
)
def test_an_action_is_spelt_as_a_command_or_as_a_call_unless_only_a_person_can_take_it(fix, command, call):
    joined = pickle.loads(pickle.dumps("Try " + fix + "."))
    assert joined == f"Try `{command}`."
    assert for_agents({"next": [joined], "error": {"fix": fix}}) == {
        "next": [f"Try `{call}`."],
        "error": {"fix": f"`{call}`"},
    }


def test_an_agents_own_text_is_left_as_it_is():
    own = "`lab run first` {run}"
    answer = {"title": own, "next": [own], "rows": [[own]], "cells": [{"crash": {"log": own}}]}
    assert for_agents(answer) == answer
    assert for_agents(own + advise(" {status}")) == f"{own} `status`"


def shared_code():
    """Every node of the source that both front ends use, leaving out docstrings."""
    root = Path(lab.__file__).parent
    for file in (*root.rglob("*.py"), *root.with_name("instruments").rglob("*.py")):
        if not re.search(r"/lab/(cli/|demo/|render/terminal)", file.as_posix()):
            nodes = list(ast.walk(ast.parse(file.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            yield from ((file, node) for node in nodes if node not in docstrings)


def test_no_shared_code_spells_a_tools_command_itself():
    spelt = re.compile(rf"`lab ({'|'.join(set(TOOLS) - {'log'})})\b")  # Only `lab bundle` mentions the log.
    assert not [
        file for file, node in shared_code() if isinstance(node, ast.Constant) and spelt.search(str(node.value))
    ]


def test_every_action_takes_arguments_that_its_tool_has():
    calls = [
        node for _, node in shared_code() if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "advise"
    ]
    assert len(calls) > 30
    for call in calls:
        for name in set(re.findall(r"\{(\w+)", ast.unparse(call.args[0]))) & TOOLS.keys():
            assert {keyword.arg for keyword in call.keywords} <= TOOLS[name].model_fields.keys(), ast.unparse(call)
