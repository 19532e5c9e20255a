"""The bound of 5% against simulated authors, and each way of being counted too little, one at a time."""

from dataclasses import replace
from math import sqrt

import pytest

from lab.advisor import RULES_VERSION, tries
from tests.advisor.authors import STRATEGIES, SURE, Author, Stage, honest_power, is_fooled, margin

ROUNDS = 6


@pytest.fixture
def author():
    return Author(0, RULES_VERSION)


def known(author, estimate, beside=None):
    return replace(author.beside(beside) if beside else author.sample(), estimate=estimate)


def next_try(author):
    return author.lab.state.question("main").counted + 1


def fooled(rules, labs):
    """The share of labs, the most that simulation error lets a true 5% come to, and the worst strategy's count."""
    counts = [sum(is_fooled(strategy, seed, rules, ROUNDS) for seed in range(labs)) for strategy in STRATEGIES]
    total = labs * len(counts)
    return sum(counts) / total, 0.05 + 2 * sqrt(0.05 * 0.95 / total), max(counts)


def test_authors_with_no_true_effect_fool_at_most_one_lab_in_twenty():
    share, bound, worst = fooled(RULES_VERSION, 20)
    assert 0 < share <= bound and worst <= 4


def test_the_same_authors_fool_version_2_far_more_often():
    share, bound, _ = fooled(2, 4)
    assert share > 2 * bound


@pytest.mark.parametrize("number", [1, 5, 20])
def test_an_honest_author_has_the_power_that_the_level_leaves(number):
    effect = margin(0.05 / (number * (number + 1))) + margin(0.2)
    assert honest_power(number, effect, 100) == pytest.approx(0.8, abs=0.1)


def test_passes_that_hold_and_gates_that_never_start_cost_nothing(author):
    chain = [Stage(f"g{n}", (author.sample(SURE),), needs=(f"g{n - 1}",) * bool(n)) for n in range(3)]
    author.run(protocol := author.register(*chain))
    assert [tries.allowance(author.lab.state, protocol, one.name).number for one in chain] == [1, 1, 1]
    author.lab.withdraw(author.register(Stage("test", (author.sample(),))))
    assert (len(author.confirmed), next_try(author)) == (3, 1)


def test_a_chain_on_the_same_rows_that_fails_at_its_first_gate_is_one_try(author):
    first = known(author, -1)
    author.run(author.register(Stage("a", (first,)), Stage("b", (author.beside(first),), needs=("a",))))
    assert next_try(author) == 2


@pytest.mark.parametrize("same_rows", [True, False])
def test_a_gate_behind_a_pass_that_missed_its_level_holds_only_on_rows_of_its_own(author, same_rows):
    first = known(author, 1)
    second = known(author, SURE, first if same_rows else None)
    author.run(protocol := author.register(Stage("a", (first,), end=""), Stage("b", (second,), needs=("a",))))
    assert tries.allowance(author.lab.state, protocol, "b").number == 2
    assert author.confirmed == ([] if same_rows else [second])


def test_a_gate_that_could_start_by_another_route_is_not_paid_for_by_one_that_it_needs(author):
    either = Stage("c", (author.sample(),), needs=("a", "b"), needs_any=True)
    author.lab.withdraw(author.peek(Stage("a", (author.sample(),)), Stage("b", (author.sample(SURE),)), either))
    assert next_try(author) == 3


def test_one_gate_pays_for_one_chain_only(author):
    gates = [Stage(name, (author.sample(),), needs=("a", "b") * (name > "b")) for name in "abcd"]
    author.lab.withdraw(author.peek(*gates))
    assert next_try(author) == 4  # Only c, which needs all before it, is free.


def test_an_upgrade_excuses_the_failure_but_not_the_try(author):
    author.run(protocol := author.register(Stage("test", (author.sample(),))), lambda *_: "stop")
    author.lab.withdraw(protocol, {"instrument statistic": 2})
    cell = author.lab.state.cell(f"{protocol}/test/0")
    assert (cell.outdated, cell.failure, next_try(author)) == (True, False, 2)


@pytest.mark.parametrize("change", [None, "rows", "cells", "gates", "own crash"])
def test_a_machines_fault_clears_the_rows_only_for_the_very_same_gates(author, change):
    first = author.sample(SURE)
    second, other = author.beside(first), replace(author.sample(SURE), system=first.system)
    gate = Stage("test", (first, second), cells=1)
    protocol = author.register(Stage("look", (first, second, other), end=None), gate)
    author.run(protocol, lambda stage, _: stage is gate and "machine fault")
    if change == "own crash":
        author.run(protocol, lambda *_: "crash")
    author.lab.withdraw(protocol)
    gates = {
        "rows": [replace(gate, samples=(other, second))],
        "cells": [replace(gate, samples=(first,))],
        "gates": [gate, Stage("more", (known(author, SURE, other),))],
    }
    author.run(author.register(*gates.get(change, [gate]), after={protocol: "amendment"}))
    assert author.confirmed == ([] if change else [first])


def test_a_program_that_crashes_after_a_machines_fault_is_retried_only_with_a_reviewer(author):
    gate = Stage("test", (author.sample(SURE),))
    author.run(protocol := author.register(gate), lambda *_: "machine fault")
    author.run(protocol, lambda *_: "crash")
    assert author.lab.state.progress(author.register(gate, after={protocol: "amendment"})).awaiting


@pytest.mark.parametrize(("pilot", "stands"), [(1, True), (-3, False)])
def test_only_an_inconclusive_pilot_is_outweighed_by_a_larger_replica(author, pilot, stands):
    first = known(author, pilot)
    larger = replace(author.sample(SURE), system=first.system, size=8)
    earlier = author.test(first)
    author.run(author.register(Stage("test", (larger,)), after={earlier: "replication"}))
    assert bool(author.confirmed) == stands
