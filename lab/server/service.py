"""The tools as an MCP server, for either transport."""

import inspect
import logging
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from instruments.errors import suggest
from lab.schema.errors import BadInput, EnvironmentFailed, LabError, Refused, VerificationFailed
from lab.server import answers
from lab.server.spelling import for_agents
from lab.server.tools import TOOLS
from lab.server.tools.base import Tool
from lab.server.workspace import AgentWorkspace
from lab.store.errors import public

MAX_CALLS_AT_ONCE = 512  # Each has a thread, and most of a long one is spent asleep.

_INSTRUCTIONS = (
    "A referee for experiments: register a protocol, let the lab run and judge it, then claim what it showed. "
    "Verdicts are final and refusals are recorded. Call `guide` first."
)
_FOR_REVIEWERS = ("approve", "reject", "enrol", "question", "seal", "peek", "unseal")
_log = logging.getLogger(__name__)


def service(workspace_of: Callable[[ServerRequestContext[Any, Any]], AgentWorkspace]) -> Server[Any]:
    listed = types.ListToolsResult(tools=[_described(name, tool) for name, tool in TOOLS.items()])
    threads = anyio.CapacityLimiter(MAX_CALLS_AT_ONCE)

    async def list_tools(_context: object, _page: object) -> types.ListToolsResult:
        return listed

    async def call_tool(
        context: ServerRequestContext[Any, Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = (workspace_of(context), call.name, call.arguments or {})
        return await anyio.to_thread.run_sync(_result, *arguments, limiter=threads)

    return Server(
        "prereg-lab",
        version=version("prereg-lab"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve_stdio(workspace: AgentWorkspace) -> None:
    async def serve() -> None:
        server = service(lambda _: workspace)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(serve)


def _described(name: str, tool: type[Tool]) -> types.Tool:
    schema = answers.arguments(tool.model_json_schema())
    del schema["description"]
    return types.Tool(
        name=name,
        description=" ".join(inspect.cleandoc(tool.__doc__ or "").split()),
        input_schema=schema,
        annotations=tool.effects,
    )


def _result(workspace: AgentWorkspace, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
    error: LabError | None = None
    try:
        answer = workspace.slow_calls.answer(lambda: _answer(workspace, name, arguments), may_pile_up=name != "collect")
    except LabError as raised:
        if isinstance(error := raised, EnvironmentFailed | VerificationFailed):
            _log.warning("%r for %s: %r", name, workspace.actor, str(error))
    except Exception:
        _log.exception("%r for %s", name, workspace.actor)
        error = EnvironmentFailed("The lab met an unexpected fault.", "Please report it; the server's log has details.")
    if error:
        answer = {"error": workspace.shown_error(error.as_json())}
    text = workspace.without_paths(answer if isinstance(answer, str) else answers.as_text(for_agents(answer)))
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=error is not None)


@public
def _answer(workspace: AgentWorkspace, name: str, arguments: dict[str, Any]) -> Any:
    if name in _FOR_REVIEWERS:
        fix = f"Tell the person you work for. A reviewer uses `lab {name}` on the lab's machine."
        raise Refused("review", "An agent cannot review work, its own or another's.", fix)
    if name not in TOOLS:
        raise BadInput(f"There is no tool `{name[:80]}`.", suggest(name[:80], TOOLS))
    try:
        tool = TOOLS[name].model_validate(arguments)
    except ValidationError as error:
        faults = "; ".join(f"`{fault['loc'][0]}`: {fault['msg'].lower()}" for fault in error.errors()[:5])
        raise BadInput(f"{faults}.", f"`{name}` takes: {', '.join(TOOLS[name].model_fields) or 'nothing'}.") from None
    with workspace.open() as lab:
        return tool.answer(workspace, lab)
