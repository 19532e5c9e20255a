"""What an accepted event changes. Nothing here refuses, so that a stored history always gives a state."""

from lab.advisor import challenges, citations, kinship, lineage, pins, relations, stages
from lab.advisor.endings import close, close_all, excuse, settle
from lab.advisor.labels import is_witnessed, witnessed_to
from lab.advisor.records import (
    Attempt,
    CellRecord,
    ClaimRecord,
    Halt,
    Registration,
    Review,
    Reviewers,
    Sighting,
    Sightings,
)
from lab.advisor.state import Changes, State
from lab.schema import events


def evolve(state: State, event: events.Event, seq: int, rules: int) -> Changes:
    """The state after entry `seq`, as edits on top of `state`, which stays as it is."""
    changes = admit(state, event, seq) if isinstance(event, events.Registered) else Changes(state)
    match event:
        case events.Registered():
            _registered(changes, event, rules)
        case events.RunStarted():
            attempt = Attempt(entry=seq, environment=event.environment, sources=event.sources)
            attempts = (*changes.progress(event.protocol).attempts, attempt)
            changes.update(event.protocol, attempts=attempts, witnessed=is_witnessed(state, event.protocol))
        case events.RunEvent():
            changes.update(event.protocol, spent=event.spent)
            _in_a_run(changes, event, seq)
        case events.Withdrawn():
            changes.update(event.protocol, withdrawn=event.reason, awaiting=())
            if pins.new_versions(state.plan(event.protocol), event.found):
                excuse(changes, event.protocol)
            close_all(changes, event.protocol, seq, f"withdrawn: {event.reason}", started="withdrawn", rest="withdrawn")
        case events.Enrolled():
            changes.records["reviewers"] = Reviewers(names={**changes.reviewers(), event.key: event.name})
        case events.Reviewed():
            _reviewed(changes, event, seq)
        case events.Claimed():
            _claimed(changes, event, seq)
        case events.Retracted():
            _end_claim(changes, event.claim, "retracted", event.reason)
        case events.Witnessed():
            changes.add("witnessed", str(max(event.seq, witnessed_to(state))))
        case events.Refusal():
            changes.add("refusals", str(seq))
    subject = events.subject_of(event)
    if subject is not None:
        changes.add(f"entries {subject}", str(seq))
        if not isinstance(event, events.CellEvent | events.Refusal):
            changes.mark("attention", subject, _needs_attention(changes, subject))
    return changes


def _needs_attention(state: State, subject: str) -> bool:
    if claim := state.claim(subject):
        return claim.state == "blocked"
    waiting = bool(state.progress(subject).awaiting)
    return waiting or stages.protocol_stage(state, subject) in ("halted", "running", "interrupted")


def admit(state: State, event: events.Registered, seq: int) -> Changes:
    """The state with a protocol in it, for the rules to look at before they accept it."""
    changes, plan = Changes(state), event.plan
    overlaps = {rows: tuple(_spelt_out(state, event, one) for one in groups) for rows, groups in event.overlaps.items()}
    changes.records[f"plan:{plan.id}"] = Registration(plan=plan, hash=event.hash, entry=seq, overlaps=overlaps)
    changes.put_new(plan.id, lineage.cells_of(state, plan))
    for rows, groups in overlaps.items():
        if not state.listed(f"overlaps {rows}"):
            changes.add("row sets", rows)
            for other in dict.fromkeys(other for group in groups for other in group.sets):
                changes.mark(f"overlaps {rows}", other)
                changes.mark(f"overlaps {other}", rows)
    return changes


def _spelt_out(state: State, event: events.Registered, group: events.Overlap) -> events.Overlap:
    known = (*state.listed("row sets"), *sorted(event.overlaps)) if group.numbered else ()
    others = (rows for start, stop in group.numbered for rows in known[start:stop])
    return events.Overlap(sets=(*group.sets, *others), rows=group.rows)


def _registered(changes: Changes, event: events.Registered, rules: int) -> None:
    plan = event.plan
    standing = relations.standing(changes, plan.id, rules)
    changes.update(
        plan.id,
        awaiting=tuple(dict.fromkeys(standing.awaiting)),
        contests=tuple(dict.fromkeys(standing.contests)),
        softer_bars=tuple(dict.fromkeys(standing.softer_bars)),
        leans_on_self_review=standing.leans_on_self_review,
    )
    changes.add("protocols", plan.id)
    lists: dict[str, list[str]] = {}
    for cell in changes.cells(plan.id):
        if cell.binding:
            kin_lists = (f"{kinship.KIN} {key}" for key in kinship.keys_of(cell.profile))
            for name in (*kin_lists, *kinship.twin_keys_of(cell.profile, cell.profile.rows)):
                lists.setdefault(name, []).append(cell.path)
    for name, paths in lists.items():
        changes.add(name, *paths)
    for other in sorted({protocol for phase in plan.phases for protocol, _ in plan.needs_of(phase)} - {plan.id}):
        changes.add(f"dependents {other}", plan.id)
    for after in plan.after:
        changes.mark(f"followers {after.protocol}", plan.id)
        if after.relation == "follow_up":
            *earlier, halt = changes.progress(after.protocol).halts
            changes.update(after.protocol, halts=(*earlier, halt.replace(followed_by=plan.id)))


def _in_a_run(changes: Changes, event: events.RunEvent, seq: int) -> None:
    match event:
        case events.CellStarted():
            _start(changes, changes.cell(event.path), seq)
        case events.ShardFinished():
            cell = changes.cell(event.path)
            changes.put_cell(cell.replace(shards={**cell.shards, event.shard: event.output}))
        case events.StepFinished():
            cell = changes.cell(event.path)
            changes.put_cell(cell.replace(steps={**cell.steps, event.step: event.output}, shards={}))
        case events.CellFinished():
            assert event.verdict
            cell = changes.cell(event.path).replace(crash=event.crash, surprises=event.surprises)
            close(changes, cell, event.verdict, seq)
            if event.surprises:
                halts = (*changes.progress(event.protocol).halts, Halt(entry=seq, cell=event.path))
                changes.update(event.protocol, halted=True, halts=halts)
            settle(changes, event.protocol, seq)
        case events.RunEnded():
            _end_run(changes, event, seq)


def _start(changes: Changes, cell: CellRecord, seq: int) -> None:
    if changes.stage(cell) == "registered":
        profile = cell.profile
        for started in map(changes.cell, (cell.path, *profile.feeds)):
            if not started.started and not started.ended:
                changes.put_cell(started.replace(started=seq))
        sighting = Sighting(
            entry=seq,
            protocol=cell.protocol,
            exploratory=changes.plan(cell.protocol).kind == "exploratory",
            models=profile.touched_models,
            seeds=profile.touched_seeds,
        )
        for sha256 in profile.touches:
            earlier = changes.sightings(sha256).items
            if not earlier or earlier[-1].replace(entry=seq) != sighting:
                changes.records[f"seen:{sha256}"] = Sightings.model_construct(items=(*earlier, sighting))
    changes.set_stage(cell, "running")


def _end_run(changes: Changes, event: events.RunEnded, seq: int) -> None:
    *earlier, attempt = changes.progress(event.protocol).attempts
    ended = attempt.replace(outcome=event.outcome, cause=event.cause, log=event.log)
    changes.update(event.protocol, attempts=(*earlier, ended))
    if event.outcome == "over_budget":
        close_all(changes, event.protocol, seq, event.cause, started="invalid")
    elif under_way := stages.next_cell(changes, event.protocol):
        phase, planned = under_way
        cell = changes.cell(f"{event.protocol}/{phase.name}/{planned.name}")
        if changes.stage(cell) != "running":
            return
        changes.set_stage(cell, "interrupted")
        if step := next((step for step in planned.steps if step.name not in cell.steps), None):
            changes.put_cell(cell := cell.replace(interruptions=(*cell.interruptions, step.name)))
            count = cell.interruptions.count(step.name)
            if step.max_resumes is not None and count > step.max_resumes:
                note = f"interrupted {count} times, and `{step.use}` resumes at most {step.max_resumes}"
                crash = events.Crash(step=step.name, message=note, log=event.log)
                close(changes, cell.replace(crash=crash), "invalid", seq, note)
                settle(changes, event.protocol, seq)


def _reviewed(changes: Changes, event: events.Reviewed, seq: int) -> None:
    reviewer = changes.reviewers().get(event.signer or "")
    review = Review(entry=seq, decision=event.decision, reviewer=reviewer, reason=event.reason)
    if claim := changes.claim(event.subject):
        still_open = {name: text for name, text in claim.challenges.items() if name not in event.challenges}
        waived = (*claim.waived, *event.challenges)
        changes.put_claim(claim.replace(reviews=(*claim.reviews, review), challenges=still_open, waived=waived))
        if event.decision == "reject":
            _end_claim(changes, event.subject, "rejected", event.reason)
        return
    protocol, progress = event.subject, changes.progress(event.subject)
    changes.update(protocol, reviews=(*progress.reviews, review))
    match event.decision:
        case "admit":
            changes.update(protocol, awaiting=())
        case "release":
            changes.update(protocol, halted=False)
        case "follow_up":
            changes.update(protocol, halts=(*progress.halts[:-1], progress.halts[-1].replace(follow_up=review)))
        case "reject":
            changes.update(protocol, awaiting=(), halted=False)
            close_all(changes, protocol, seq, f"rejected by {reviewer or 'self-review'}: {event.reason}")


def _claimed(changes: Changes, event: events.Claimed, seq: int) -> None:
    claim, earlier = event.claim, changes.claim(event.claim.id)
    cells = [citations.of_statement(changes, statement) for statement in claim.statements]
    waived = earlier.waived if earlier else ()
    raised = challenges.raised(changes, claim, cells)
    evidence = (citations.cited(changes, citation) for citation in claim.evidence)
    reports = sorted({cell.path for cited in (*cells, *evidence) for cell in cited if cell.ended})
    changes.put_claim(
        ClaimRecord(
            claim=claim,
            hash=event.hash,
            entry=seq,
            cells=tuple(tuple(cell.path for cell in cited) for cited in cells),
            reports=tuple(reports),
            challenges={name: text for name, text in raised.items() if name not in waived},
            waived=waived,
            reviews=earlier.reviews if earlier else (),
        )
    )
    if not earlier:
        changes.add("claims", claim.id)
    for protocol in sorted({path.partition("/")[0] for path in reports}):
        changes.mark(f"claims {protocol}", claim.id)
        _count_reports(changes, protocol)
    if claim.narrows and not earlier:
        _end_claim(changes, claim.narrows, "narrowed", f"narrowed by {claim.id}")


def _end_claim(changes: Changes, name: str, ending: str, note: str) -> None:
    claim = changes.claim(name)
    assert claim
    changes.put_claim(claim.replace(ending=ending, note=note))
    changes.mark("attention", name, False)
    for protocol in sorted({path.partition("/")[0] for path in claim.reports}):
        _count_reports(changes, protocol)


def _count_reports(changes: Changes, protocol: str) -> None:
    standing = [
        claim for claim in map(changes.claim, changes.listed(f"claims {protocol}")) if claim and not claim.ending
    ]
    cited = {path for claim in standing for path in claim.reports if path.startswith(f"{protocol}/")}
    changes.update(protocol, reported=tuple(sorted(cited)))
    changes.mark("unreported", protocol, bool(citations.unreported(changes, protocol)))
