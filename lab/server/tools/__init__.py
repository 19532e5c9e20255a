"""The tools, by name."""

from lab.server.tools.base import Tool
from lab.server.tools.committing import Claim, Register, Retract, Run, Withdraw
from lab.server.tools.exploring import Leaderboard, Try
from lab.server.tools.holdouts import Holdouts
from lab.server.tools.learning import Guide, Instruments, Schema
from lab.server.tools.reading import Collect, Diff, Log, Logs, Results, Show, Status
from lab.server.tools.writing import Check, Files, New, Rehearse, Remove, Upload

TOOLS: dict[str, type[Tool]] = {
    tool.__name__.lower(): tool
    for tool in (
        *(Guide, Schema, Instruments, Holdouts),
        *(Try, Leaderboard),
        *(New, Upload, Files, Remove, Check, Rehearse),
        *(Register, Run, Withdraw, Claim, Retract),
        *(Status, Results, Logs, Show, Log, Diff, Collect),
    )
}
