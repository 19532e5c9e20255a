import pytest

from lab.server.spelling import for_agents


@pytest.mark.parametrize(
    ("said", "told"),
    [
        ("Run it: `lab run my-test`.", 'Run it: `run(id="my-test")`.'),
        ("`lab new claim --from a.1`, `lab claim FILE`", '`new(template="claim", id="a.1")`, `claim(file=FILE)`'),
        ("`lab diff first FILE`", '`diff(old="first", new=FILE)`'),
        ("`lab status` lists the claims.", "`status` lists the claims."),
        ("Ask for `lab approve first --follow-up`.", "Ask for `lab approve first --follow-up`."),
    ],
)
def test_a_command_is_spelt_as_a_call_unless_only_a_person_can_give_it(said, shown_error):
    assert for_agents({"next": [said], "error": {"fix": said}}) == {
        "next": [shown_error],
        "error": {"fix": shown_error},
    }


def test_an_agents_own_text_is_left_as_it_is():
    own = "`lab run first`"
    answer = {"title": own, "text": own, "rows": [[own]], "protocol": {"next": own}, "cells": [{"crash": {"log": own}}]}
    assert for_agents(answer) == answer
