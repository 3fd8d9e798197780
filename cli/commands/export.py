from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options

if TYPE_CHECKING:
    from ...integrity.rules.rule import Rule


@click.command()
@click.argument("exchange")
@click.option("--out", type=options.FOLDER, required=True, help="The folder to write in.")
@click.option("--whole", is_flag=True, help="Leave nothing out of the two bodies.")
@options.ledger
def export(exchange: str, out: Path, whole: bool, store: str | None, rules: "list[Rule]") -> None:
    """Write the proof of a change, for a vendor. Nothing is sent.

    It writes the body on both sides of the hop, cut down to what changed, and a README.md.
    What a rule matched is hidden in all three.

    \b
    Example:
      hopdiff export 3fa85f64 --out proof
    """
    from ...ab_runs.atomic_files import make_private_folder, save_bytes
    from ...integrity.errors import InputError
    from ...proxy.diagnosis.export import FILES, proof_of, readme
    from ...proxy.ledger.reader import open_ledger
    from ...proxy.reporting.terminal import printable
    from ...proxy.wording import counts_line

    with open_ledger(store) as reader:
        proof = proof_of(reader, reader.find(exchange), whole, rules)
    contents = dict(
        zip((*FILES, "README.md"), (*proof.bodies, readme(proof).encode()), strict=True)
    )
    if taken := [name for name in contents if (out / name).exists()]:
        raise InputError(f"{out / taken[0]}: it exists; name another folder")
    make_private_folder(out)
    for name, content in contents.items():
        save_bytes(out / name, content)
        click.echo(printable(f"{out / name}  {len(content):,} bytes"))
    if proof.has_hidden_text and proof.censor.goes_by_lines:
        note = (
            f"The request sent on {counts_line(proof.record.sent_on)}, so every word of those lines"
            " is hidden. To hide only the matches, give the --config that it was recorded with."
        )
        click.echo(printable(note), err=True)
    click.echo("Nothing was sent. Read all three before you pass them on.")
