"""The explorer's page: one that asks a server, or one that holds all its answers."""

from pathlib import Path
from typing import Any

from instruments import teaching
from lab.explorer.explorer import Explorer
from lab.explorer.views import RULERS, TEMPERATURES, Ruler
from lab.render import html
from lab.schema.errors import BadInput


def served_page(explorer: Explorer, prompt: str | None = None) -> str:
    return _page(explorer, explorer.examples if prompt is None else (prompt, *explorer.examples), None)


def saved_page(explorer: Explorer, prompt: str | None = None) -> str:
    """For the prompt, or else for the examples, under every ruler."""
    prompts = explorer.examples if prompt is None else (prompt,)
    answers = [
        {
            "prompt": explorer.prompt(text).as_json(),
            **{ruler: _answer(explorer, text, ruler) for ruler in explorer.rulers},
        }
        for text in prompts
    ]
    return _page(explorer, prompts, answers)


def _answer(explorer: Explorer, text: str, ruler: Ruler) -> dict[str, Any]:
    try:
        return explorer.read(text, ruler).as_json()
    except BadInput as error:  # Such as no donor being long enough. The other rulers are still worth having.
        return {"error": error.as_json()}


def _page(explorer: Explorer, prompts: tuple[str, ...], answers: list[dict[str, Any]] | None) -> str:
    data = {
        "prompts": list(dict.fromkeys(prompts)),
        "answers": answers,
        "temperatures": TEMPERATURES,
        "axes": teaching.AXES,
    }
    return html.render(
        Path(__file__).parent,
        data,
        served=answers is None,
        explorer=explorer,
        rulers=RULERS,
        temperatures=TEMPERATURES,
        words=teaching.WORDS,
    )
