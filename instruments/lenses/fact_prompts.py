"""The `fact_prompts` instrument."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from tokenizers import Tokenizer

from instruments import Context, Metric, MetricSpec, Outputs, Result, Role, Table, TableSpec
from instruments.errors import InputError, suggest
from instruments.lenses.draws import generator
from instruments.lenses.facts import FACT_COLUMNS, Pair, multi_hop_pairs, read_facts, retrieval_pairs
from instruments.lenses.steps import ModelStep, Seed, is_ready
from instruments.lenses.sweep_options import SHARE
from instruments.lenses.texts import Text, named
from instruments.models.batches import shard_spans
from instruments.models.tokens import encode_prompts, load_tokenizer

CONDITIONS = {"retrieval": ("retrieval", "parametric"), "multi_hop": ("multi_hop", "single_hop")}
PROMPT = ("pair", "condition")
COLUMNS = (*PROMPT, "prompt", "answer", "relation", "subject", "fact")


@dataclass(frozen=True)
class Candidate:
    number: int
    pair: Pair
    asked: Sequence[Text]  # Its two prompts, then its premise if it has one.


class FactPrompts(ModelStep):
    """Builds matched pairs of prompts from a table of facts, and keeps those that the model answers rightly."""

    behaviour_version = 2

    facts: Annotated[Table, Role.ROWS]
    """Rows of `relation`, `subject`, `object` and `template`, where {} marks the subject: `The capital of {} is`."""
    task: Literal["retrieval", "multi_hop"] = "retrieval"
    """retrieval: a question after the fact that answers it, against the question alone. multi_hop: two facts in a
    chain, against the second alone."""
    relations: tuple[str, ...] = ()
    """The relations to use. By default, all."""
    filler: bool = False
    """Puts another fact of the relation before each parametric question, so that a pair is alike in length."""
    single_token: bool = True
    """Uses only answers of one token. Otherwise an answer's first token stands for it."""
    competent: bool = True
    """Keeps a pair only if the model's top token is right on both prompts, and on a chain's first fact."""
    candidates: Annotated[int | None, Role.SIZE, Field(ge=1)] = None
    """Tries a seeded sample of so many pairs. By default, all."""
    pairs: Annotated[int | None, Role.SIZE, Field(ge=1)] = None
    """Keeps a seeded sample of at most so many pairs. By default, all that qualify."""
    seed: Seed = 0
    """Seeds the samples and the fillers. By default it is the protocol's seed."""

    @model_validator(mode="after")
    def _filler_suits_task(self) -> Self:
        if self.filler and self.task != "retrieval":
            raise ValueError("`filler` goes with `task: retrieval` alone")
        return self

    def outputs(self) -> Outputs:
        counts = dict.fromkeys(("pairs", "candidates", "unsuitable"), MetricSpec(least=0))
        shares = dict.fromkeys(("competence", *(f"{name}_accuracy" for name in CONDITIONS[self.task])), SHARE)
        tried = TableSpec(PROMPT, (*COLUMNS, "correct", "competent"))
        return Outputs(counts | shares, {"prompts": TableSpec(PROMPT, COLUMNS), "tried": tried})

    def check_inputs(self, tokenizer: Tokenizer) -> None:
        if is_ready(self.facts, "facts", FACT_COLUMNS):
            self._candidates(tokenizer)

    def shards(self) -> list[Sequence[Candidate]]:
        candidates = sorted(self._candidates(load_tokenizer(self.model))[0], key=lambda one: -max(_lengths(one)))
        return [candidates[span] for span in shard_spans([_lengths(one) for one in candidates])]

    def run(self, shard: Sequence[Candidate], context: Context) -> Result:
        import pandas as pd

        from instruments.lenses.scoring import intact_at
        from instruments.models.devices import in_batches

        with self.network() as network:

            def answer(batch: Sequence[Candidate], _progress: object) -> list[bool]:
                texts = [text for candidate in batch for text in candidate.asked]
                targets = intact_at(network, network.trace([text.tokens for text in texts]), texts).target.tolist()
                return [target == text.answer[0] for target, text in zip(targets, texts, strict=True)]

            lengths = [_lengths(candidate) for candidate in shard]
            batches = in_batches(network, shard, lengths, self.batch_tokens, answer, context.progress)
            verdicts = iter([right for batch in batches for right in batch])
        rows = []
        for candidate in shard:
            pair, right = candidate.pair, [next(verdicts) for _ in candidate.asked]
            about = pair.answer, pair.relation, pair.fact.subject, pair.fact.row
            for condition, prompt, correct in zip(CONDITIONS[self.task], pair.prompts, right, strict=False):
                rows.append((candidate.number, condition, prompt, *about, correct, all(right)))
        return Result(tables={"tried": pd.DataFrame(rows, columns=[*COLUMNS, "correct", "competent"])})

    def finish(self, parts: Sequence[Result], context: Context) -> Result:
        tried = super().finish(parts, context).tables["tried"].sort_values(list(PROMPT), ignore_index=True)
        # Candidates are numbered in a seeded order, so the first few are a sample.
        prompts = (tried[tried["competent"]] if self.competent else tried)[list(COLUMNS)]
        prompts = prompts.iloc[: self.pairs and 2 * self.pairs].reset_index(drop=True)
        found = {
            "pairs": len(prompts) / 2,
            "candidates": len(tried) / 2,
            "unsuitable": self._candidates(load_tokenizer(self.model))[1],
            "competence": tried["competent"].mean(),
            **{f"{name}_accuracy": share for name, share in tried.groupby("condition")["correct"].mean().items()},
        }
        return Result(
            {name: Metric(float(value)) for name, value in found.items()}, {"prompts": prompts, "tried": tried}
        )

    def _candidates(self, tokenizer: Tokenizer) -> tuple[list[Candidate], int]:
        """Those to try, and the number of pairs that the tokenizer rules out."""
        pairs = self._pairs()
        suitable: list[Candidate] = []
        generator(self.seed, "pairs").shuffle(pairs)
        asked = [[*((prompt, pair.answer) for prompt in pair.prompts), *filter(None, [pair.premise])] for pair in pairs]
        flat = [question for questions in asked for question in questions]
        encoded = encode_prompts(tokenizer, [prompt for prompt, _ in flat], [answer for _, answer in flat], " ")
        for pair, questions in zip(pairs, asked, strict=True):
            texts = [
                Text(pair.fact.row, tokens, "", answer) for _, (tokens, answer) in zip(questions, encoded, strict=False)
            ]
            fits = all(text.answer and 2 <= len(text.tokens) <= self.max_tokens for text in texts)
            if fits and texts[0].answer == texts[1].answer and (len(texts[0].answer) == 1 or not self.single_token):
                suitable.append(Candidate(len(suitable), pair, texts))
        if not suitable:
            raise InputError(
                f"None of the {len(pairs):,} pairs from {named(self.facts, 'facts')} fits in {self.max_tokens} tokens"
                f"{' and has an answer of one token' if self.single_token else ''}.",
                "Raise `max_tokens`, set `single_token: false`, or give other facts.",
                option="facts",
            )
        self.known_to_model([text for candidate in suitable for text in candidate.asked])
        return suitable[: self.candidates], len(pairs) - len(suitable)

    def _pairs(self) -> list[Pair]:
        rows = read_facts(self.facts)
        known = dict.fromkeys(fact.relation for fact in rows)
        if unknown := [name for name in self.relations if name not in known]:
            message = f"No fact has the relation `{unknown[0]}`."
            raise InputError(message, suggest(unknown[0], known), option="relations")
        rows = [fact for fact in rows if not self.relations or fact.relation in self.relations]
        if self.task == "retrieval":
            pairs = list(retrieval_pairs(rows, self.seed, filler=self.filler))
            fix = "A filler needs another fact of the same relation, with another object."
        else:
            pairs = list(multi_hop_pairs(rows))
            fix = "A chain needs two relations, with the objects of one being subjects of the other."
        if not pairs:
            raise InputError(f"{named(self.facts, 'facts')} gives no {self.task} pair.", fix, option="facts")
        return pairs


def _lengths(candidate: Candidate) -> list[int]:
    return [len(text.tokens) for text in candidate.asked]
