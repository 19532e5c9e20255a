"""Every seeded choice. Each depends on the seed and the documents alone, never on batches or shards."""

from bisect import bisect_left
from collections.abc import Sequence
from random import Random

from instruments import InputError
from instruments.lenses.texts import Text, rows_named
from instruments.models.tokens import Tokens

PartnerGroup = tuple[Text, ...]  # Each takes its `shuffled_state` floor from the next, and the last from the first.


def generator(seed: int, *purpose: object) -> Random:
    return Random(repr((seed, *purpose)))


def partner_groups(texts: Sequence[Text], seed: int) -> list[PartnerGroup]:
    """Random pairs, with an odd document joining the last. They are sorted by length, to batch well."""
    order = generator(seed, "circles").sample(list(texts), len(texts))  # The word is part of the seed.
    last = max(0, len(order) - 2 - len(order) % 2)
    groups = [*(tuple(order[start : start + 2]) for start in range(0, last, 2)), tuple(order[last:])]
    return sorted(groups, key=lambda group: -max(len(text.tokens) for text in group))


def partners(groups: Sequence[PartnerGroup], seed: int) -> list[int]:
    """For each scored position of these documents, in order, the index of one in another document."""
    chosen: list[int] = []
    for group in groups:
        starts = [len(chosen) + sum(len(text.scored) for text in group[:place]) for place in range(len(group))]
        for place, text in enumerate(group):
            other = (place + 1) % len(group)
            draw = generator(seed, "partners", text.document)
            chosen += [starts[other] + draw.randrange(len(group[other].scored)) for _ in text.scored]
    return chosen


def donors(texts: Sequence[Text], pool: Sequence[Text], seed: int) -> dict[int, Tokens]:
    """For each document, another that is at least as long, cut to its length."""
    by_length = sorted((donor.tokens for donor in pool), key=len)
    chosen = {}
    for text in texts:
        length = len(text.tokens)
        first = bisect_left(by_length, length, key=len)
        count = len(by_length) - first
        draw = generator(seed, "donors", text.document)
        turn = draw.randrange(count) if count else 0
        candidates = (by_length[first + (turn + step) % count][:length] for step in range(count))
        if donor := next((tokens for tokens in candidates if tokens != text.tokens), None):
            chosen[text.document] = donor
    if lacking := [text for text in texts if text.document not in chosen]:
        raise InputError(
            f"No donor suits {rows_named([text.document for text in lacking])}: a donor must be another text "
            f"of at least as many tokens ({len(lacking[0].tokens)} for the first; donors reach {len(by_length[-1])}).",
            "Give longer or other `donors`, or lower `max_tokens`.",
            option="donors",
        )
    return chosen


def derangement(count: int, seed: int, purpose: str) -> list[int]:
    """An order of two or more things in which none keeps its place."""
    draw = generator(seed, purpose)
    while True:
        order = draw.sample(range(count), count)
        if all(place != thing for place, thing in enumerate(order)):
            return order
