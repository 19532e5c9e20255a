"""Authors who adapt to all that they are told, against the real advisor and the real interval, in memory.

The labels are coin flips that nothing predicts, so every check of accuracy above a half is false.
"""

from functools import cache

import numpy as np

from instruments.stats.intervals import mean_metric
from instruments.stats.rates import Rates
from lab.advisor.holdouts import TO_OPEN, current_part
from lab.advisor.judging import judge
from lab.advisor.pins import pins_of
from lab.queries.status import cell_status
from lab.registration.submission import submitted
from lab.schema import events
from lab.schema.value import digest
from tests.advisor.memory import NOTHING, MemoryLab
from tests.holdouts.tickets import phase, table

ROWS, PARTS, TRIES = 400, 2, 12
ABSTAIN = -1


def compiled(tickets):
    """A real seal, and a real plan on it."""
    tickets.seal(table(PARTS * ROWS), parts=PARTS, tries=TRIES, sample=0)
    lab = tickets.lab
    with submitted(tickets.protocol("plan", {"test": phase(bar=0.5)}), lab.paths, lab.journal) as draft:
        return lab.journal.read(lambda state: state.known_holdout("tickets").seal), draft.plan


@cache
def _scored(right, level):
    metric = mean_metric((np.arange(ROWS) < right).astype(float), np.arange(ROWS), Rates(0.95, level))
    share = events.Output(metrics={"estimate": events.StoredMetric(**vars(metric))})
    return {"predict": events.Output(), "mark": events.Output(), "share": share}


class Holdout:
    def __init__(self, seal, plan, seed, *, shows_scores=False):
        self.lab, self.plan, self.shows_scores = MemoryLab(), plan, shows_scores
        self.labels, self.results = np.random.default_rng(seed).integers(2, size=(PARTS, ROWS)), {}
        self._accept(seal)

    def _accept(self, event):
        assert (entry := self.lab.propose(event)).accepted, entry.event

    @property
    def part(self):
        return current_part(self.lab.state.known_holdout("tickets"))

    def submit(self, guesses):
        """None crashes. Gives the cell's path."""
        plan, part = self.plan.replace(id=f"try-{len(self.results)}"), self.part
        here = {"protocol": plan.id, "phase": "test", "cell": "main", "spent": NOTHING}
        self._accept(events.Registered(plan=plan, hash=plan.id, overlaps={}))
        self._accept(events.RunStarted(protocol=plan.id, found=pins_of(plan), environment=""))
        self._accept(started := events.CellStarted(**here))
        steps = {} if guesses is None else _scored(int((guesses == self.labels[part - 1]).sum()), plan.holdout.level)
        crash = events.Crash(step="predict", message="It crashed.", log=None) if guesses is None else None
        result = events.SealedResult(salt="", steps=steps, crash=crash, spent=NOTHING, withheld=())
        self.results[started.path] = stored = result.as_json()
        passed = judge(plan, plan.phases[0], plan.phases[0].cells[0], steps, crash).verdict == "passed"
        self._accept(events.TryFinished(**here, passed=passed, commitment=digest(stored)))
        if self.lab.state.listed(TO_OPEN):
            tries = self.lab.state.known_holdout("tickets").parts[part - 1].tries
            self._accept(events.PartOpened(holdout="tickets", part=part, results={t: self.results[t] for t in tries}))
        return started.path

    def told(self, path):
        """The state that `lab status` shows, and the score if it shows one. A leaderboard always does."""
        status = cell_status(self.lab.state, self.lab.state.cell(path))
        if self.shows_scores and (share := self.results[path]["steps"].get("share")):
            return status.state, share["metrics"]["estimate"]["value"]
        return status.state, getattr(status.metrics.get("share.estimate"), "value", None)


def _evidence(guesses, state, score):
    """For each row, how strongly a try speaks for the label 1. With no score, a miss speaks a little against it."""
    answered = guesses != ABSTAIN
    lead = (0.01 if state == "passed" else -0.001) if score is None else score - answered.mean() / 2
    return np.where(answered, 2 * guesses - 1, 0) * lead


def _best(random, heard):
    return (sum((_evidence(*one) for one in heard if one[0] is not None), random.normal(0, 1e-9, ROWS)) > 0).astype(int)


def votes(random, heard, is_last):
    """Guesses at random, and ends each part with the weighted vote of all its guesses so far."""
    return _best(random, heard) if is_last else random.integers(2, size=ROWS)


def probes(random, heard, is_last):
    """Flips one block of its best guess at a time, to read those labels from the change."""
    block = np.arange(ROWS) * (TRIES - 1) // ROWS == len(heard) % TRIES
    return _best(random, heard) ^ (block & (not is_last))


def crashes(random, heard, is_last):
    """Crashes on some tries, in the hope that a crash is free or tells something, and else votes."""
    return None if not is_last and random.random() < 0.3 else votes(random, heard, is_last)


def abstains(random, heard, is_last):
    """Answers only where its evidence is strongest."""
    guesses = votes(random, heard, is_last)
    return guesses if is_last else np.where(random.random(ROWS) < 0.05 * (len(heard) % 3), ABSTAIN, guesses)


def never_repeats(random, heard, _is_last):
    """Always guesses the opposite of what has missed, which makes the most of the one bit."""
    return 1 - heard[-1][0] if len(heard) % 2 else random.integers(2, size=ROWS)


AUTHORS = (votes, probes, crashes, abstains, never_repeats)


def is_fooled(author, seal, plan, seed, *, shows_scores=False):
    holdout, random, tried = Holdout(seal, plan, seed, shows_scores=shows_scores), np.random.default_rng([1, seed]), []
    heard = []
    while holdout.part:
        guesses = author(random, heard, len(tried) % TRIES == TRIES - 1)
        tried.append((guesses, holdout.submit(guesses)))
        # When a part opens it hears again of every try, and carries all that to the next part.
        fresh = tried if len(tried) % TRIES == 0 else tried[-1:]
        heard = [*heard[: len(tried) - len(fresh)], *((one, *holdout.told(path)) for one, path in fresh)]
        if heard[-1][1] == "passed":
            return True
    return False
