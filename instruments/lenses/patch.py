"""The `patch` instrument."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

from tokenizers import Tokenizer

from instruments import Context, Role, Table
from instruments.lenses import draws
from instruments.lenses.sweep import Sweep
from instruments.lenses.sweep_options import SweepShard
from instruments.lenses.texts import Text
from instruments.models.tokens import Tokens

if TYPE_CHECKING:
    from instruments.lenses.sweep_options import RulerMaker
    from instruments.models.network import Network


class Patch(Sweep):
    """Finds the depth from which a position's own state decides its prediction, whatever text surrounds it."""

    behaviour_version = 2

    donors: Annotated[Table, Role.CALIBRATION]
    """Rows with a `text` column. Each document draws one that is at least as long, and never itself."""

    def plan(self, texts: Sequence[Text], tokenizer: Tokenizer) -> Mapping[int, Tokens]:
        pool = self.documents_of(self.donors, "donors", tokenizer)
        return draws.donors(texts, pool, self.seed) if pool else {}

    def prepare(self, network: Network, shard: SweepShard, context: Context) -> tuple[Network, RulerMaker]:
        from instruments.lenses.rulers import patching

        return network, lambda trace, texts: patching(network, trace, [shard.donors[text.document] for text in texts])
