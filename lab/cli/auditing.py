"""Commands for checking the record, and for handing it to others."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from lab.cli import audit_output
from lab.cli.progress import watching
from lab.cli.reviewing import OptionalId
from lab.cli.shell import Shell, command
from lab.render.page import Page
from lab.schema.errors import BadInput, VerificationFailed

audits = command("Audit")

Bundle = Annotated[Path | None, typer.Option(metavar="FILE", help="Read this bundle instead of a lab.")]


@audits
def verify(
    shell: Shell,
    bundle: Annotated[Path | None, typer.Argument(metavar="[BUNDLE]")] = None,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="An entry that the ledger must hold.")] = None,
    witness: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A git witness to compare with. Default: the lab's own.")
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A root certificate that every timestamp must lead to.")
    ] = None,
) -> None:
    """Check the chain, the signatures and every stored file, and replay the rules. Of the lab, or of a bundle."""
    evidence: dict[str, Any] = {"head": head, "witness": witness, "certificate": certificate}
    with shell.lab_or_bundle(bundle, **evidence) as lab:
        shell.show(lab.verify() if bundle else lab.verify(**evidence), audit_output.verified)


@audits
def witness(shell: Shell) -> None:
    """Show the ledger to the witnesses in lab.toml: a git remote, a timestamp authority or both."""
    shell.show({"witnessed": shell.lab.witness()}, audit_output.witnessed)


@audits
def bundle(
    shell: Shell,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="Only an earlier bundle of this lab is replaced.")
    ] = Path("bundle.zip"),
    leave_out: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="An input (NAME or ID/NAME) or a step's outputs (ID/PHASE.STEP) to withhold."
        ),
    ] = None,
    no_data: Annotated[
        bool, typer.Option("--no-data", help="Withhold every data input, and each file that copies or may quote one.")
    ] = False,
    no_logs: Annotated[bool, typer.Option("--no-logs", help="Withhold every log.")] = False,
    no_shards: Annotated[
        bool, typer.Option("--no-shards", help="Withhold the parts from which long steps joined their tables.")
    ] = False,
    publish: Annotated[
        list[str] | None, typer.Option(metavar="HASH|NAME", help="A file to put in although it looks private.")
    ] = None,
    publish_entry: Annotated[
        list[int] | None, typer.Option(metavar="N", help="Go ahead although this entry holds something private.")
    ] = None,
    license: Annotated[str | None, typer.Option(metavar="URL|TEXT", help="The terms of use. Default: none.")] = None,
) -> None:
    """Write the whole record as one zip, an RO-Crate that anybody can check."""
    from lab.api.auditing import NO_LICENCE

    made = shell.lab.bundle(
        out,
        leave_out=leave_out or (),
        no_data=no_data,
        no_logs=no_logs,
        no_shards=no_shards,
        publish=publish or (),
        publish_entries=publish_entry or (),
        license=license or NO_LICENCE,
    )
    shell.show(made, audit_output.bundled)


@audits
def reproduce(
    shell: Shell,
    protocol: OptionalId = None,
    full: Annotated[bool, typer.Option("--full", help="Run every step again, not only the statistics.")] = False,
    bundle: Bundle = None,
    run_code: Annotated[
        bool, typer.Option("--run-code", help="Let a bundle's own code run, with all your rights.")
    ] = False,
    tolerance: Annotated[float, typer.Option(metavar="X", help="The relative difference that still agrees.")] = 1e-6,
    model: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="A folder with a pinned model.")] = None,
) -> int:
    """Recompute the results of one protocol, or of all. No verdict changes. The exit status is 5 if they disagree."""
    if protocol and not bundle and protocol.lower().endswith(".zip"):  # As `verify` takes it.
        bundle, protocol = Path(protocol), None
    with shell.lab_or_bundle(bundle) as lab, watching() as watcher:
        names = [protocol] if protocol else lab.reproducible()
        if not names:
            raise BadInput("No protocol has a result to reproduce.", "`lab status` shows what has run.")
        found = [
            lab.reproduce(name, full=full, run_code=run_code, tolerance=tolerance, models=model or (), watcher=watcher)
            for name in names
        ]
    shell.show(found[0] if protocol else {"protocols": found}, lambda page, _: audit_output.reproduced(page, found))
    return VerificationFailed.exit_status if any(one.agrees is False for one in found) else 0


Export = Literal["supplement", "latex", "osf", "aspredicted"]


@audits
def export(
    shell: Shell,
    protocol: OptionalId = None,
    form: Annotated[
        Export, typer.Option("--format", case_sensitive=False, help="`latex` is the supplement; the rest is Markdown.")
    ] = "supplement",
    bundle: Bundle = None,
) -> None:
    """Print a supplement with every gate, deviation and cost, or a protocol as a registry's form."""
    with shell.lab_or_bundle(bundle) as lab:
        text = lab.export(protocol, form)
    if shell.as_json:
        shell.show({"format": form, "text": text}, lambda _page, _view: None)
    else:
        sys.stdout.buffer.write(text.encode())


@audits
def recover(
    shell: Shell,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What was lost and how. It stays on record.")],
) -> None:
    """Carry on from a restored backup, by recording which head was lost."""
    entry = shell.lab.recover(reason)
    lost = entry.body["lost"]
    text = f"Entry {entry.seq} records the loss of entry {lost['seq']} ({lost['hash']}). The lab can be used again."
    shell.show(entry, lambda page, _: page.say(text))


@audits
def key(
    shell: Shell,
    action: Annotated[Literal["show", "rotate", "export", "import"], typer.Argument()] = "show",
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]")] = None,
) -> None:
    """Show or rotate the lab's signing key. To move to another machine, export it to FILE and import that there."""
    if (file is None) == (action in ("export", "import")):
        usage = f"lab key {action}{' FILE' * (file is None)}"
        raise BadInput(f"`lab key {action}` takes {'no' if file else 'a'} file.", f"Write `{usage}`.")
    lab, note = shell.lab, ""
    if file and action == "export":
        found, note = lab.export_key(file), f"Wrote {file}. It is not encrypted: keep it as you would a password."
    elif file:
        found, note = lab.import_key(file), "This account can now write to the lab. Stop writing on the old machine."
    elif action == "rotate":
        found, note = lab.rotate_key(), "The old key can sign nothing more. Back up the new one: `lab key export FILE`."
    else:
        found = lab.key()

    def draw(page: Page, view: dict[str, str]) -> None:
        page.verbatim(f"Key: {view['fingerprint']}")
        page.say(note)

    shell.show(found, draw)
