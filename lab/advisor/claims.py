"""How a claim's record changes: when it is made, contested or ended."""

from collections.abc import Iterator

from lab.advisor import challenges, citations, replicas
from lab.advisor.records import CellRecord, ClaimRecord
from lab.advisor.state import Changes
from lab.schema import events


def put(changes: Changes, event: events.Claimed, seq: int, rules: int) -> None:
    claim, earlier = event.claim, changes.claim(event.claim.id)
    cells = [citations.of_statement(changes, statement) for statement in claim.statements]
    waived = earlier.waived if earlier else ()
    raised = challenges.raised(changes, claim, cells, rules)
    evidence = (citations.cited(changes, citation) for citation in claim.evidence)
    reports = sorted({cell.path for cited in (*cells, *evidence) for cell in cited if cell.ended})
    changes.put_claim(
        ClaimRecord(
            claim=claim,
            hash=event.hash,
            entry=seq,
            rules=rules,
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
    for statement, cited in zip(claim.statements, cells, strict=True):
        for key in dict.fromkeys(map(replicas.key_of, cited)) if statement.status == "confirmed" else ():
            changes.mark(f"confirmed {key}", claim.id)
    if claim.narrows and not earlier:
        end(changes, claim.narrows, "narrowed", f"narrowed by {claim.id}")


def end(changes: Changes, name: str, ending: str, note: str) -> None:
    claim = changes.claim(name)
    assert claim
    changes.put_claim(claim.replace(ending=ending, note=note))
    changes.mark("attention", name, False)
    for protocol in sorted({path.partition("/")[0] for path in claim.reports}):
        _count_reports(changes, protocol)


def _count_reports(changes: Changes, protocol: str) -> None:
    standing = _standing(changes, f"claims {protocol}")
    cited = {path for claim in standing for path in claim.reports if path.startswith(f"{protocol}/")}
    changes.update(protocol, reported=tuple(sorted(cited)))
    changes.mark("unreported", protocol, bool(citations.unreported(changes, protocol)))


def contest_by_replica(changes: Changes, replica: CellRecord) -> None:
    key, own = replicas.key_of(replica), (replica.protocol, replica.phase)
    for claim in _standing(changes, f"confirmed {key}"):
        for cell in map(changes.cell, claim.confirmed):
            is_replica = (cell.protocol, cell.phase) != own and replicas.key_of(cell) == key
            if is_replica and replicas.stands_against(changes, replica, cell):
                _contest(changes, claim, "replication", challenges.failed_replica(changes, replica, cell))
                break


def contest_by_correction(changes: Changes, protocol: str, correction: str) -> None:
    for claim in _standing(changes, f"claims {protocol}"):
        if any(path.startswith(f"{protocol}/") for path in claim.confirmed):
            _contest(changes, claim, "correction", challenges.corrected(protocol, correction))


def _standing(changes: Changes, listed: str) -> Iterator[ClaimRecord]:
    return (claim for claim in map(changes.claim, changes.listed(listed)) if claim and not claim.ending)


def _contest(changes: Changes, claim: ClaimRecord, challenge: str, text: str) -> None:
    """An earlier waiver knew nothing of this."""
    waived = tuple(name for name in claim.waived if name != challenge)
    raised = {**claim.challenges, challenge: text}
    changes.put_claim(claim.replace(challenges=raised, waived=waived, contested=claim.state != "blocked"))
    changes.mark("attention", claim.claim.id)
