"""A protocol on its way to the ledger: pinned, compiled, and ready to be proposed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from instruments import Handle, InputError, Table
from instruments.data.contents import Contents
from instruments.errors import suggest
from lab.advisor import RULES_VERSION, stages
from lab.advisor.records import OPEN
from lab.advisor.state import State
from lab.registration import program_paths, same_models
from lab.registration.binding import Subject, Yield
from lab.registration.compiler import Compiler, Examiner, blaming, examine
from lab.registration.holdout_pins import pin_holdout
from lab.registration.holdout_steps import scorer_input
from lab.registration.overlap_cache import OverlapCache
from lab.registration.overlaps import overlaps
from lab.registration.pinning import Pinner
from lab.registration.secret_leaks import refuse_leaks
from lab.registration.source import Source
from lab.registration.upload_policy import UploadPolicy, examining_in
from lab.sandbox.bubblewrap import Sandbox
from lab.schema import events
from lab.schema.draft import Draft
from lab.schema.fixes import advise
from lab.schema.plan import DataPin, HoldoutPin, Pin, Plan, ProgramPin, ResultPin
from lab.schema.value import digest
from lab.store.journal import Journal
from lab.store.outputs import result_table, table_path
from lab.store.paths import LabPaths
from lab.store.row_lists import RowLists
from lab.store.temporary import temporary
from ledger import Blobs

MAX_ADVICE, MAX_ADVICE_CHARACTERS = 50, 500  # That an entry keeps.
Overlaps = dict[str, tuple[events.Overlap, ...]]


@dataclass
class Submission:
    plan: Plan
    advice: list[str]
    handles: dict[str, Handle]
    pinner: Pinner
    paths: LabPaths
    overlap_cache: OverlapCache
    declared: dict[tuple[str, str], dict[str, Yield]]  # By phase and cell, what each step says that it will yield.
    _overlaps: dict[int, Overlaps] = field(default_factory=dict)
    _stored: bool = False

    def proposal(self, state: State) -> events.Registered:
        """Quick when called again, as under the ledger's lock, unless other data was registered meanwhile."""
        found = self._overlaps.get(count := len(state.listed("row sets")) if self.plan.row_sets() else 0)
        if found is None:
            found = self._overlaps[count] = self.overlaps_of(state, [*self.plan.row_sets()], self.pinner.row_lists)
        advice = tuple(doubt[:MAX_ADVICE_CHARACTERS] for doubt in self.advice[:MAX_ADVICE])
        return events.Registered(plan=self.plan, hash=digest(self.plan.as_json()), overlaps=found, advice=advice)

    def overlaps_of(self, state: State, own: list[str], unstored: Mapping[str, bytes]) -> Overlaps:
        return overlaps_with_record(state, self.overlap_cache, own, unstored)

    def store_row_lists(self) -> None:
        """A refusal is replayed too, and needs these."""
        Blobs(self.paths.blobs).put_all(self.pinner.row_lists.values())

    def store(self) -> None:
        if self._stored:
            return
        Blobs(self.paths.blobs).put_all(self.pinner.contents())
        for sha256, folder in self.pinner.model_folders.items():
            link = self.paths.model_link(sha256)
            link.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=link.parent) as scratch:
                Path(scratch, "link").symlink_to(folder)
                Path(scratch, "link").replace(link)
        for name, pin in self.plan.inputs.items():
            if isinstance(pin, ProgramPin) and isinstance(program := self.handles[name], Subject):
                program_paths.remember(self.paths, program.name)
        self._stored = True


def overlaps_with_record(state: State, cache: OverlapCache, own: list[str], unstored: Mapping[str, bytes]) -> Overlaps:
    read, registered = RowLists(cache.blobs, unstored).rows, state.listed("row sets") if own else ()

    def of_set(rows: str) -> tuple[events.Overlap, ...]:
        suspects = state.listed(f"overlaps {rows}") or cache.suspects(read(rows), registered)
        return overlaps(rows, own, suspects, registered, read, RULES_VERSION)

    return {rows: of_set(rows) for rows in own}


@contextmanager
def submitted(
    file: Path | Source, paths: LabPaths, journal: Journal, surveyed: Sequence[DataPin] = ()
) -> Iterator[Submission]:
    source = file if isinstance(file, Source) else Source.read(file)
    draft, programs = program_paths.without_paths(source.parse(Draft))

    def find_result(text: str) -> tuple[ResultPin, Table]:
        return journal.read(lambda state: _pin_result(state, Blobs(paths.blobs), text))

    def recorded_formerly(hashes: set[str]) -> set[str]:
        lists, registered = RowLists(Blobs(paths.blobs)), journal.read(lambda state: state.listed("row sets"))
        return {row for one in registered for row in hashes.intersection(lists.whole_hashes(one))}

    def find_export(tables: Sequence[Contents]) -> tuple[str, int] | None:
        from lab.registration import exported

        return journal.read(lambda state: exported.find_export(state, paths, tables))

    with temporary(paths) as scratch, ExitStack() as stack:
        pinner = Pinner(
            source.folder,
            scratch,
            (paths.ledger, paths.runs, paths.served, paths.holdouts),
            find_result,
            recorded_formerly,
            find_export,
            surveyed,
        )
        policy = UploadPolicy.if_uploaded(paths, pinner, stack)
        pins: dict[str, Pin] = {}
        handles: dict[str, Handle] = {}
        for name, given in sorted(draft.inputs.items(), key=lambda item: bool(item[1].code)):  # Code may hold data.
            with blaming(source, ("inputs", name)):
                if not given.holdout:
                    pins[name], handles[name] = (policy or pinner).pin(name, given)
                    continue
                if any(isinstance(pin, HoldoutPin) for pin in pins.values()) or scorer_input(name) in draft.inputs:
                    message = f"A protocol reads one holdout, and has no other input named `{scorer_input(name)}`."
                    raise InputError(message, "Register a protocol for each.")
                pin = partial(pin_holdout, blobs=Blobs(paths.blobs), name=name, holdout=given.holdout, scratch=scratch)
                enforced = bool(policy and policy.uploads.name == journal.actor)
                for one, pinned in journal.read(partial(pin, enforced=enforced)).items():
                    pins[one], handles[one] = pinned
        for name, path in programs.items():
            pins[name], handles[name] = program_paths.pin_of(path), Subject(name=path)
        examiner: Examiner = examine
        if policy:
            examiner = policy.examine
        elif any(given.holdout for given in draft.inputs.values()):
            examiner = examining_in(stack, Sandbox.required(paths), [scratch])
        compiler = Compiler(source, draft, {name: pins[name] for name in (*draft.inputs, *pins)}, handles, examiner)
        plan = compiler.plan()
        if draft.budget.dollars and not (paths.settings().prices or plan.reports_spending):
            fix = "Under [prices] in lab.toml, give dollars per hour, as in `cpu = 0.05`. Or pass a program `$spent`."
            raise source.error(("budget", "dollars"), "this lab has no prices to count dollars by.", fix)
        refuse_leaks(source, plan, handles, paths)
        compiler.advice += same_models.among_inputs(source, draft, plan, handles)
        compiler.advice += journal.read(lambda state: same_models.with_earlier(source, plan, state))
        yield Submission(
            plan,
            [*pinner.advice, *compiler.advice],
            handles,
            pinner,
            paths,
            OverlapCache(paths, journal.ledger),
            compiler.declared,
        )


def _pin_result(state: State, blobs: Blobs, text: str) -> tuple[ResultPin, Table]:
    protocol, _, rest = text.partition("/")
    if not (parts := table_path(rest)):
        raise InputError(f"`{text}` does not name a table.", "Write it as ID/phase/step.table.")
    phase, step, table = parts
    if not state.has(protocol):
        raise InputError(f"No protocol `{protocol}` is registered.", suggest(protocol, state.listed("protocols")))
    if phase in state.plan(protocol).phase and stages.phase_stage(state, protocol, phase) in (*OPEN, "halted"):
        raise InputError(
            f"{protocol}/{phase} has not ended, so it cannot be pinned.", advise("Run it first: {run}.", id=protocol)
        )
    cells, found = result_table(state, blobs, protocol, phase, step, table)
    hashes = {
        cell.name: stored.sha256
        if (stored := cell.steps[step].tables.get(table))
        else digest(cell.steps[step].as_json())
        for cell in cells
    }
    return ResultPin(protocol=protocol, phase=phase, step=step, table=table, cells=hashes), found
