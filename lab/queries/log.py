"""The ledger's entries, each with a line that says what happened."""

from typing import Any

from lab.schema import events
from lab.schema.value import Value
from lab.store.journal import event_of
from ledger import Entry


class LogEntry(Value):
    seq: int
    hash: str
    time: str
    actor: str
    kind: str
    summary: str
    body: dict[str, Any]


def log_entry(entry: Entry) -> LogEntry:
    event = event_of(entry)
    summary = _summary(event) if event else str(entry.body.get("reason", ""))
    if cancels := entry.body.get("cancels"):
        summary += f"; cancels {', '.join(cancels)}"
    shown = {name: getattr(entry, name) for name in ("seq", "hash", "time", "actor", "kind", "body")}
    return LogEntry(**shown, summary=summary)


def _summary(event: events.Event) -> str:
    subject = events.subject_of(event) or ""
    match event:
        case events.Registered() | events.Claimed():
            return f"{subject} {event.hash[:12]}"
        case events.Refusal():
            return f"{subject} by {event.rule}: {event.message}".strip()
        case events.ShardFinished():
            return f"{event.path} {event.step}, shard {event.shard}"
        case events.StepFinished():
            return f"{event.path} {event.step}" + f", carried over from {event.carried_from}" * bool(event.carried_from)
        case events.StepRetried():
            return f"{event.path} {event.step}" + ", which had written results" * event.had_result
        case events.CellFinished():
            crash = f" ({event.crash.message})" if event.crash else ""
            return f"{event.path} {event.verdict}{crash}{', with a surprise' * bool(event.surprises)}"
        case events.TryFinished():
            return f"{event.path} {'passed' if event.passed else 'did not pass'}"
        case events.CellEvent():
            return event.path
        case events.RunEnded():
            return f"{subject} {event.outcome.replace('_', ' ')} at {event.spent.seconds:.0f} s. {event.cause}".strip()
        case events.Reviewed():
            return f"{subject} {' '.join((event.decision, *event.challenges))}: {event.reason}".rstrip(": ")
        case events.Withdrawn() | events.Retracted():
            return f"{subject}: {event.reason}"
        case events.QuestionOpened():
            return f"{event.name}: {event.reason}"
        case events.HoldoutReviewed():
            return f"{event.holdout} {event.decision}: {event.reason}".rstrip(": ")
        case events.PartOpened():
            return f"{event.holdout}, part {event.part}"
        case events.HoldoutEvent():
            return event.holdout
        case events.RehearsalStarted():
            return f"of {event.draft}"
        case events.Enrolled():
            return event.name
        case events.Witnessed():
            return f"entry {event.seq} by {event.witness} ({event.method})"
    return subject
