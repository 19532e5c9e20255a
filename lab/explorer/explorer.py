"""Reads prompts with the same instruments that a protocol would use."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from instruments import Context, InputError, notebook, teaching
from instruments.errors import suggest
from instruments.lenses import lens, patch
from instruments.lenses.sweep import Sweep
from instruments.lenses.texts import read_columns
from instruments.lenses.translators import check_translators
from instruments.models.config import read_shape
from instruments.models.tokens import Tokens, encode, load_tokenizer
from lab.api.base import PathLike
from lab.explorer.views import RULERS, Attribution, Contribution, Prompt, Ruler, RulerView
from lab.render.tables import records
from lab.schema.errors import BadInput
from lab.store.errors import public

MAX_TOKENS, MAX_CHARACTERS = 128, 4000
CALIBRATION_ROWS = 60
TEACHING_PASSAGES = 12
EXAMPLES = (
    "The Eiffel Tower stands in the city of",
    "When Mary and John went to the shop, John gave a drink to",
    "Monday, Tuesday, Wednesday, Thursday,",
)


class Explorer:
    """With no `model` it reads the teaching model. Use it from one thread at a time, and close it with `with`."""

    @public
    def __init__(
        self, model: PathLike | None = None, *, calibration: PathLike | None = None, translators: PathLike | None = None
    ) -> None:
        self._scratch = TemporaryDirectory(prefix="lab-explore-")
        self.folder = Path(self._scratch.name)
        self.teaching = model is None
        self._source = str(teaching.save_teaching_model(self.folder / "teaching") if model is None else model)
        self.model = notebook.handle("model", self._source)
        self.max_tokens = min(MAX_TOKENS, read_shape(self.model).context or MAX_TOKENS)
        self.examples = teaching.EXAMPLES if self.teaching else EXAMPLES
        self.calibration = self._calibration(calibration)
        self.calibrated_on = Path(calibration).name if calibration else "built-in passages"
        self._translators = translators and notebook.handle("translators", translators)
        if self._translators:
            check_translators(self._translators, self.model, ())
        self.rulers = [ruler for ruler in RULERS if ruler != "tuned" or self.teaching or translators]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._scratch.cleanup()

    @public
    def prompt(self, text: str) -> Prompt:
        tokens = self._tokens(text)
        try:
            accounts, no_account = self._accounts(text), ""
        except InputError as error:  # The rulers still read a model whose logit is no sum of updates.
            accounts, no_account = [], error.message
        with self._step(text, "logit").network() as network:
            states = [state.tolist() for state in network.trace([tokens]).states] if self.teaching else []
        return Prompt(
            tokens=list(tokens),
            spellings=[self._spelling(token) for token in tokens],
            accounts=accounts,
            no_account=no_account,
            states=[list(layers) for layers in zip(*states, strict=True)][1:],
        )

    @public
    def read(self, text: str, ruler: Ruler = "logit") -> RulerView:
        if ruler not in self.rulers:
            fix = "Give a tuned lens with `--translators`." if ruler == "tuned" else suggest(ruler, self.rulers)
            raise BadInput(f"There is no {ruler} ruler for {self.model.name}.", fix)
        self._tokens(text)

        import torch

        from instruments.lenses import scoring
        from lab.explorer.readouts import readouts

        step = self._step(text, ruler)
        (shard,) = step.shards()
        (texts,) = shard.groups
        with step.network() as network:
            intact = scoring.shared_intact(network, texts, None, None)
            read = step.prepare(network, shard, Context(self.folder))[1](intact.trace, texts)
            layers = len(network.layers) + 1
            states = torch.stack([scoring.finite(read(start, intact.scored)) for start in range(layers)], 1)
            targets = intact.target.repeat_interleave(layers)
            found = readouts(network.head, states.flatten(0, 1), targets)
        tops = torch.tensor([readout.tokens[0] for readout in found]).view(-1, layers)
        hit = (tops == tops[:, -1:]).T
        return RulerView(
            ruler=ruler,
            readouts=[found[start : start + layers] for start in range(0, len(found), layers)],
            depths=scoring.depth(hit).tolist(),
            unfixed=scoring.unfixed(hit).tolist(),
            spellings={token: self._spelling(token) for token in {token for one in found for token in one.tokens}},
        )

    def _calibration(self, file: PathLike | None) -> list[str]:
        """It also gives the patch test its donors."""
        if file:
            rows = read_columns(notebook.handle("calibration", Path(file).expanduser()), "calibration", ["text"])
            return rows["text"].head(CALIBRATION_ROWS).tolist()
        if self.teaching:
            return teaching.passages(TEACHING_PASSAGES, MAX_TOKENS)
        return (Path(__file__).parent / "passages.txt").read_text("utf-8").splitlines()

    def _tokens(self, text: str) -> Tokens:
        check_text(text)
        tokens = next(encode(load_tokenizer(self.model), [text], None))
        if len(tokens) > self.max_tokens:
            raise BadInput(f"The prompt has {len(tokens):,} tokens, and the limit is {self.max_tokens}.", "Shorten it.")
        if len(tokens) < 2:
            raise BadInput("The prompt is under two tokens long, and the first is never scored.", "Add a word.")
        return tokens

    def _accounts(self, text: str) -> list[Attribution]:
        table = notebook.attribution(self._source, text, max_tokens=self.max_tokens)
        return [
            Attribution(
                logit=rows["logit"].iloc[0],
                parts=[Contribution(**row) for row in records(rows[list(Contribution.model_fields)])],
            )
            for _, rows in table.groupby("position")
        ]

    def _step(self, text: str, ruler: Ruler) -> Sweep:
        shared = {"model": self.model, "documents": notebook.handle("documents", text), "max_tokens": self.max_tokens}
        calibration = notebook.handle("calibration", self.calibration)
        if ruler == "patch":
            return patch.Patch(**shared, donors=calibration)
        if ruler == "tuned" and not self._translators:  # The teaching model's are trained in a moment.
            notebook.train_translators(self._source, self.calibration, self.folder / "translators")
            self._translators = notebook.handle("translators", self.folder / "translators")
        needs: dict[str, Any] = {"mean": {"calibration": calibration}, "tuned": {"translators": self._translators}}
        return lens.Lens(**shared, flavor=ruler, **needs.get(ruler, {}))

    def _spelling(self, token: int) -> str:
        return str(load_tokenizer(self.model).decode([token], skip_special_tokens=False))


def check_text(text: str) -> None:
    """What can be told without a tokenizer."""
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"The prompt is over the limit of {MAX_CHARACTERS:,} characters.", "Shorten it.")
    if not text.strip():
        raise BadInput("The prompt is empty.", "Type a few words.")
    if any("\ud800" <= character <= "\udfff" for character in text):
        raise BadInput("The prompt is not valid Unicode.", "Give it as UTF-8.")
