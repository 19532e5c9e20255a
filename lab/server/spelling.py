"""Spells the actions in an answer as calls of the tools."""

import json
from typing import Any

from lab.schema.fixes import Action, Fix
from lab.schema.references import map_leaves
from lab.server.tools import TOOLS


def for_agents(answer: Any) -> Any:
    return map_leaves(answer, Fix, lambda fix: fix.spelt(_call))


def _call(action: Action) -> str:
    """What no tool does is left for a person to type."""
    if action.name not in TOOLS:
        return action.command_line()
    required = (key for key, field in TOOLS[action.name].model_fields.items() if field.is_required())
    given = dict.fromkeys(required) | action.arguments
    arguments = ", ".join(f"{key}={_value(key, value)}" for key, value in given.items())
    return f"{action.name}({arguments})" if arguments else action.name


def _value(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)}: FILE" for name in value) + "}"
    return {"id": "ID", "reason": "TEXT", "simulate": "{...}"}.get(key, "FILE") if value is None else json.dumps(value)
