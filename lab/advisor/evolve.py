"""What an accepted event changes. Nothing here refuses, so that a stored history always gives a state."""

import json

from lab.advisor import (
    carrying,
    claims,
    holdouts,
    kinship,
    lineage,
    pins,
    relations,
    replicas,
    restarts,
    sightings,
    stages,
    tries,
)
from lab.advisor.endings import close, close_all, excuse, settle
from lab.advisor.labels import is_witnessed, witnessed_to
from lab.advisor.records import (
    Attempt,
    CellRecord,
    Halt,
    Question,
    Registration,
    Review,
    Reviewers,
    Sighting,
)
from lab.advisor.state import Changes, State
from lab.schema import events


def evolve(state: State, event: events.Event, seq: int, rules: int) -> Changes:
    """The state after entry `seq`, as edits on top of `state`, which stays as it is."""
    changes = admit(state, event, seq, rules) if isinstance(event, events.Registered) else Changes(state)
    match event:
        case events.Registered():
            _registered(changes, event, rules)
        case events.RehearsalStarted():
            sightings.add_rows(changes, event, rules)
            sightings.add_sighting(changes, sightings.of_rehearsal(event, seq), event.rows)
        case events.QuestionOpened():
            reviewer = changes.reviewers().get(event.signer or "")
            changes.records[f"question:{event.name}"] = Question(entry=seq, reviewer=reviewer, reason=event.reason)
            changes.add("questions", event.name)
        case events.RunStarted():
            attempt = Attempt(entry=seq, environment=event.environment, sources=event.sources)
            attempts = (*changes.progress(event.protocol).attempts, attempt)
            changes.update(event.protocol, attempts=attempts, witnessed=is_witnessed(state, event.protocol))
        case events.RunEvent():
            changes.update(event.protocol, spent=event.spent)
            _in_a_run(changes, event, seq, rules)
            if isinstance(event, events.TryFinished | events.RunEnded) and state.plan(event.protocol).holdout:
                holdouts.cancel_late_tries(changes, event.protocol, seq)
        case events.Withdrawn():
            changes.update(event.protocol, withdrawn=event.reason, awaiting=())
            if pins.new_versions(state.plan(event.protocol), event.found):
                excuse(changes, event.protocol)
            close_all(changes, event.protocol, seq, f"withdrawn: {event.reason}", started="withdrawn", rest="withdrawn")
        case events.Enrolled():
            changes.records["reviewers"] = Reviewers(names={**changes.reviewers(), event.key: event.name})
        case events.Reviewed():
            _reviewed(changes, event, seq)
        case events.HoldoutEvent():
            holdouts.evolve(changes, event, seq, rules)
        case events.Claimed():
            claims.put(changes, event, seq, rules)
        case events.Retracted():
            claims.end(changes, event.claim, "retracted", event.reason)
        case events.Witnessed():
            changes.add("witnessed", str(max(event.seq, witnessed_to(state))))
        case events.Refusal():
            changes.add("refusals", str(seq))
    for path in changes.ended:
        _ended(changes, changes.cell(path), rules)
    subject = events.subject_of(event)
    if subject is not None:
        changes.add(f"entries {subject}", str(seq))
        if not isinstance(event, events.CellEvent | events.Refusal):
            changes.mark("attention", subject, _needs_attention(changes, subject))
    return changes


def _needs_attention(state: State, subject: str) -> bool:
    if claim := state.claim(subject):
        return claim.waits
    waiting = bool(state.progress(subject).awaiting)
    return waiting or stages.protocol_stage(state, subject) in ("halted", "running", "interrupted")


def admit(state: State, event: events.Registered, seq: int, rules: int) -> Changes:
    """The state with a protocol in it, for the rules to look at before they accept it."""
    changes, plan = Changes(state), event.plan
    overlaps = sightings.add_rows(changes, event, rules)
    changes.records[f"plan:{plan.id}"] = Registration(
        plan=plan, hash=event.hash, entry=seq, rules=rules, overlaps=overlaps, advice=event.advice
    )
    changes.put_new(plan.id, lineage.cells_of(state, plan, rules))
    if rules >= 3:
        holdouts.register(changes, plan)
        carrying.carry_over(changes, plan)
    return changes


def _registered(changes: Changes, event: events.Registered, rules: int) -> None:
    plan = event.plan
    standing = relations.standing(changes, plan.id, rules)
    changes.update(
        plan.id,
        awaiting=tuple(dict.fromkeys(standing.awaiting)),
        contests=tuple(dict.fromkeys(standing.contests)),
        softer_bars=tuple(dict.fromkeys(standing.softer_bars)),
        leans_on_self_review=standing.leans_on_self_review,
        cleared=tuple(standing.cleared),
    )
    tries.register(changes, plan)
    changes.add("protocols", plan.id)
    lists: dict[str, list[str]] = {}
    for cell in changes.cells(plan.id):
        if cell.has_kin:
            kin_lists = (f"{kinship.KIN} {key}" for key in kinship.keys_of(cell.profile))
            twin_lists = kinship.twin_keys_of(cell.profile, cell.profile.lists_of(cell.profile.rows))
            for name in (*kin_lists, *twin_lists, f"replicas {replicas.key_of(cell)}"):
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


def _in_a_run(changes: Changes, event: events.RunEvent, seq: int, rules: int) -> None:
    match event:
        case events.CellStarted():
            _start(changes, event, seq)
        case events.StepRetried():
            restarts.retry(changes, changes.cell(event.path), event)
        case events.ShardFinished():
            cell = changes.cell(event.path)
            changes.put_cell(cell.replace(shards={**cell.shards, event.shard: event.output}))
        case events.StepFinished():
            cell = changes.cell(event.path)
            changes.put_cell(cell.replace(steps={**cell.steps, event.step: event.output}, shards={}))
        case events.CellFinished():
            assert event.verdict
            cell = changes.cell(event.path).replace(crash=event.crash)
            close(changes, cell, event.verdict, seq)
            if event.surprises:
                halts = (*changes.progress(event.protocol).halts, Halt(entry=seq, cell=event.path))
                changes.update(event.protocol, halted=True, halts=halts)
            settle(changes, event.protocol, seq)
        case events.TryFinished():
            cell = changes.cell(event.path)
            assert cell.sealed
            cell = cell.replace(sealed=cell.sealed.replace(commitment=event.commitment))
            close(changes, cell, "passed" if event.passed else "failed", seq)
            settle(changes, event.protocol, seq)
        case events.RunEnded():
            _end_run(changes, event, seq, rules)


def _start(changes: Changes, event: events.CellStarted, seq: int) -> None:
    cell = changes.cell(event.path)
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
            files=profile.files if profile.settings else (),
            settings=profile.settings,
        )
        sightings.add_sighting(changes, sighting, profile.touches)
        tries.start(changes, cell)
    elif changes.stage(cell) == "interrupted":
        restarts.resume(changes, cell, event)
    changes.set_stage(cell, "running")


def _ended(changes: Changes, cell: CellRecord, rules: int) -> None:
    (holdouts.end if cell.sealed else tries.end)(changes, cell)
    for step, output in cell.steps.items():
        for table, columns in output.columns().items():
            changes.mark("result columns", shape := json.dumps(sorted(columns)))
            changes.mark(f"results {shape}", f"{cell.protocol}/{cell.phase}/{step}.{table}")
    if rules >= 3 and cell.has_kin and cell.tried and not cell.held:
        claims.contest_by_replica(changes, cell)


def _end_run(changes: Changes, event: events.RunEnded, seq: int, rules: int) -> None:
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
        if step := restarts.due_step(changes, cell):
            interruptions, faults = (*cell.interruptions, step.name), (*cell.faults, *[step.name] * event.machine_fault)
            cell = cell.replace(interruptions=interruptions, faults=faults, machine_fault=event.machine_fault)
            changes.put_cell(cell)
            count = cell.interruptions.count(step.name)
            if rules < 3 and step.max_resumes is not None and count > step.max_resumes:
                note = f"interrupted {count} times, and `{step.use}` resumes at most {step.max_resumes}"
                crash = events.Crash(step=step.name, message=note, log=event.log)
                close(changes, cell.replace(crash=crash), "invalid", seq, note)
                settle(changes, event.protocol, seq)


def _reviewed(changes: Changes, event: events.Reviewed, seq: int) -> None:
    reviewer = changes.reviewers().get(event.signer or "")
    review = Review(
        entry=seq, decision=event.decision, reviewer=reviewer, reason=event.reason, challenges=event.challenges
    )
    if claim := changes.claim(event.subject):
        still_open = {name: text for name, text in claim.challenges.items() if name not in event.challenges}
        waived = (*claim.waived, *event.challenges)
        changes.put_claim(claim.replace(reviews=(*claim.reviews, review), challenges=still_open, waived=waived))
        if event.decision == "reject":
            claims.end(changes, event.subject, "rejected", event.reason)
        return
    protocol, progress = event.subject, changes.progress(event.subject)
    changes.update(protocol, reviews=(*progress.reviews, review))
    match event.decision:
        case "admit":
            changes.update(protocol, awaiting=())
            for corrected in changes.plan(protocol).related("correction"):
                claims.contest_by_correction(changes, corrected, protocol)
        case "clear_rows":
            changes.update(protocol, cleared=tuple(relations.mended(changes, protocol)))
        case "release":
            changes.update(protocol, halted=False)
        case "follow_up":
            changes.update(protocol, halts=(*progress.halts[:-1], progress.halts[-1].replace(follow_up=review)))
        case "reject":
            changes.update(protocol, awaiting=(), halted=False)
            close_all(changes, protocol, seq, f"rejected by {reviewer or 'self-review'}: {event.reason}")
