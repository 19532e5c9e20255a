"""Trying commands without writing a protocol, and ranking them."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from lab.api.authoring import Authoring
from lab.api.base import PathLike
from lab.api.running import Running
from lab.execution.updates import Watcher
from lab.queries.leaderboard import Leaderboard, Tried, leaderboard, tried
from lab.queries.registration import Checked
from lab.schema.terms import Scalar
from lab.store.errors import public


class Exploring(Authoring, Running):
    @public
    def try_(
        self,
        series: str,
        command: Sequence[str],
        folder: PathLike = ".",
        *,
        sweep: Mapping[str, Sequence[Scalar]] | None = None,
        data: Sequence[str] = (),
        secrets: Sequence[str] = (),
        watcher: Watcher = lambda _: None,
    ) -> Tried:
        """Runs the command in a pinned copy of `folder`, as the next exploratory protocol of the series.

        It runs once for each combination of `sweep`'s values, which stand where it has `{name}`, or else follow it as
        `name=value` or `--name value`, like its other options.
        `data` are files that it opens without naming them, and that git ignores. `secrets` are
        variables of the environment whose values must stay off the record.
        """
        from lab.execution import early_worker
        from lab.execution.threads import thread_settings

        with early_worker.starting(thread_settings(self.paths.settings().workers)):
            checked = self.register_try(series, command, folder, sweep=sweep, data=data, secrets=secrets)
            stage = self.run(checked.id, watcher).state
        return self.journal.read(lambda state: tried(state, checked.id, stage, checked.advice))

    @public
    def register_try(
        self,
        series: str,
        command: Sequence[str],
        folder: PathLike = ".",
        *,
        sweep: Mapping[str, Sequence[Scalar]] | None = None,
        data: Sequence[str] = (),
        secrets: Sequence[str] = (),
    ) -> Checked:
        """`try_` without the run, as for `detach`."""
        from lab.registration.submission import submitted
        from lab.scaffold.series import drafted, last_data, on_absolute_paths, refuse_held_out_tables

        project = Path(folder).expanduser().resolve()
        with (
            drafted(self.paths, self.journal, series, project, command, sweep or {}, data, secrets) as source,
            submitted(source, self.paths, self.journal, self.journal.read(partial(last_data, series=series))) as it,
        ):
            refuse_held_out_tables(it)
            it.advice += on_absolute_paths(it)
            return self._register(it)

    @public
    def leaderboard(self, name: str, *, lowest: str | None = None, highest: str | None = None) -> Leaderboard:
        """The settings of a series, best first. By default, by a metric whose name tells which end is good."""
        return self.journal.read(lambda state: leaderboard(state, name, lowest, highest))
