"""`resume`: only an interruption that the lab observed is resumed, and a step is retried only as registered."""

from lab.advisor import stages
from lab.advisor.rules.disclose import way_forward
from lab.advisor.state import State
from lab.schema import events
from lab.schema.errors import Refused
from lab.schema.fixes import advise

RULE = "resume"


def resumable(state: State, protocol: str) -> None:
    progress = state.progress(protocol)
    if progress.running:
        fix = advise("Wait for it. {status} shows how far it is.", id=protocol)
        raise Refused(RULE, f"{protocol} is running already.", fix, progress.attempts[-1].entry)
    if not any(stages.open_cells(state, protocol)):
        for cell in state.cells(protocol):
            if cell.out_of_resumes:
                raise Refused(RULE, f"{cell.path} was {cell.note}.", way_forward(state, cell), cell.ended)


def retry_is_left(state: State, event: events.CellEvent) -> None:
    if isinstance(event, events.StepRetried):
        most = state.plan(event.protocol).phase[event.phase].cell[event.cell].step(event.step).max_retries
        if sum(retry.step == event.step for retry in state.cell(event.path).retries) >= most:
            message = f"`{event.step}` of {event.path} has no retry left, of {most}."
            raise Refused(RULE, message, "Record its crash.", state.entry(event.protocol))
