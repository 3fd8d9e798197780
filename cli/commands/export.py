from pathlib import Path

import click

from .. import options


@click.command()
@click.argument("exchange")
@click.option("--out", type=options.FOLDER, required=True, help="The folder to write in.")
@click.option("--whole", is_flag=True, help="Leave nothing out of the two bodies.")
@options.ledger
def export(exchange: str, out: Path, whole: bool, store: str | None) -> None:
    """Write the proof of a change, for a vendor. Nothing is sent.

    It writes the body on both sides of the hop, cut down to what changed, and a README.md.

    \b
    Example:
      hopdiff export 3fa85f64 --out proof
    """
    from ...integrity.errors import InputError
    from ...proxy.diagnosis.export import proof_of
    from ...proxy.ledger.reader import open_ledger
    from ...proxy.reporting.terminal import counts_line, printable
    from ..views.proof import FILES, readme

    with open_ledger(store) as reader:
        proof = proof_of(reader, reader.find(exchange), whole)
    contents = dict(
        zip((*FILES, "README.md"), (*proof.bodies, readme(proof).encode()), strict=True)
    )
    if taken := [name for name in contents if (out / name).exists()]:
        raise InputError(f"{out / taken[0]}: it exists; name another folder")
    out.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (out / name).write_bytes(content)
        click.echo(printable(f"{out / name}  {len(content):,} bytes"))
    if sent_on := proof.record.sent_on:
        warning = f"the request sent on {counts_line(sent_on)}, and these files may show that text"
        click.echo(printable(f"warning: {warning}"), err=True)
    click.echo("Nothing was sent. Read all three before you pass them on.")
