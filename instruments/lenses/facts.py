"""Writes matched pairs of prompts from a table of facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from instruments import InputError, Table
from instruments.lenses.draws import generator
from instruments.lenses.texts import named, read_columns, rows_named

FACT_COLUMNS = ("relation", "subject", "object", "template")
SLOT = "{}"
BRIDGE = "X"  # Stands for the entity that a multi-hop prompt leaves unsaid.
# Relations chain only if this share of the smaller side's names match: Georgia alone makes no country a US state.
LEAST_OVERLAP = 0.5


@dataclass(frozen=True)
class Fact:
    row: int
    relation: str
    subject: str
    object: str
    template: str

    def question(self, subject: str | None = None) -> str:
        return self.template.replace(SLOT, subject or self.subject)

    def statement(self, answer: str | None = None) -> str:
        return f"{self.question()} {answer or self.object}."


@dataclass(frozen=True)
class Pair:
    """Two prompts with one answer. The contrast of interest is the first against the second."""

    fact: Fact
    relation: str
    answer: str
    prompts: tuple[str, str]
    premise: tuple[str, str] | None = None  # Another prompt and answer that the model must know.


def read_facts(table: Table) -> list[Fact]:
    frame = read_columns(table, "facts", FACT_COLUMNS)
    facts = [Fact(row, *(value.strip() for value in values)) for row, *values in frame.itertuples(name=None)]
    where = named(table, "facts")
    if wrong := [fact.row for fact in facts if fact.template.count(SLOT) != 1]:
        fix = "Mark the subject's place once, and end where the object begins: `The capital of {} is`."
        raise InputError(f"The template in {rows_named(wrong)} of {where} lacks a single {SLOT}.", fix, option="facts")
    first: dict[tuple[str, str], Fact] = {}
    if again := [fact.row for fact in facts if first.setdefault((fact.relation, fact.subject), fact) is not fact]:
        message = f"The relation and subject in {rows_named(again)} of {where} repeat an earlier row's."
        raise InputError(message, "Keep one row for each, so that a prompt has one answer.", option="facts")
    return facts


def retrieval_pairs(facts: Sequence[Fact], seed: int, *, filler: bool) -> Iterator[Pair]:
    """The question after the fact itself, and the question alone or after a fact that does not answer it."""
    for relation, members in _by_relation(facts).items():
        for fact in members:
            parametric = fact.question()
            if filler:
                turn = generator(seed, "filler", fact.row).randrange(len(members))
                others = (members[(turn + step) % len(members)] for step in range(len(members)))
                other = next((other for other in others if not _gives_away(other.statement(), fact.object)), None)
                if other is None:
                    continue
                parametric = f"{other.statement()} {parametric}"
            yield Pair(fact, relation, fact.object, (f"{fact.statement()} {fact.question()}", parametric))


def multi_hop_pairs(facts: Sequence[Fact]) -> Iterator[Pair]:
    """Two facts in a chain with the entity between them unsaid, and the second fact asked outright."""
    relations = _by_relation(facts)
    subjects = {name: {fact.subject: fact for fact in members} for name, members in relations.items()}
    for name, members in relations.items():
        objects = {fact.object for fact in members}
        for onward, by_subject in subjects.items():
            if len(objects & by_subject.keys()) < LEAST_OVERLAP * min(len(objects), len(by_subject)):
                continue
            for fact in members:
                if second := by_subject.get(fact.object):
                    prompt = f"{fact.statement(BRIDGE)} {second.question(BRIDGE)}"
                    if not _gives_away(prompt, second.object) and not _gives_away(prompt, fact.object):
                        premise = fact.question(), fact.object
                        yield Pair(fact, f"{name}>{onward}", second.object, (prompt, second.question()), premise)


def _gives_away(text: str, answer: str) -> bool:
    def words(some: str) -> str:
        return " " + " ".join("".join(c if c.isalnum() else " " for c in some.casefold()).split()) + " "

    return words(answer) in words(text)


def _by_relation(facts: Sequence[Fact]) -> dict[str, list[Fact]]:
    relations = defaultdict(list)
    for fact in facts:
        relations[fact.relation].append(fact)
    return relations
