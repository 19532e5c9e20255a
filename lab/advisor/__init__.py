"""The rules, as two pure functions: `decide(state, proposal, seq, rules)` and `evolve(state, event, seq, rules)`.

No module here touches a disk or a clock, so that anybody can replay a ledger to the same state. Invariants:

1. A cell starts only in a run of a registered plan, and only when the phases that it needs have passed.
2. A cell that has ended never changes state again.
3. `decide` returns an accepted event unchanged when it is proposed again from the same state.
4. Names and prose never decide whether two cells are the same.
5. An entry is judged under the version of the rules that it names, and only `decide` refuses.
6. An instrument is known by the traits in its plan, never by its name.
"""

RULES_VERSION = 3
