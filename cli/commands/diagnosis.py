"""Commands that find the cause of a change, and write its proof."""

from pathlib import Path
from typing import Any

import click
from rich.text import Text

from ...integrity.errors import InputError
from ...integrity.evidence.causes import Cause
from ...integrity.margins import plain_lines
from ...integrity.redaction import without_secrets
from ...integrity.rules.rule import Rule
from ...proxy.diagnosis import blame_report, blame_search
from ...proxy.diagnosis.blame_search import Appearance, Blame
from ...proxy.diagnosis.export import FILES, proof_of, readme
from ...proxy.ledger.overviews import misquotes
from ...proxy.ledger.reader import Filters, open_ledger
from ...proxy.reporting.terminal import make_console, printable
from ...proxy.text_files import read_source, read_text
from ...proxy.times import local_time
from .. import options
from ..views.overviews import print_misquotes
from ..views.records import (
    command,
    conversation_name,
    sent_on_count,
    summary_line,
    warn_of_damage,
    with_ledger,
)
from ..views.streams import print_json, progress_bar, say


@click.command()
@click.option("--quote", "quoted", help="What the model says is there; - for stdin.")
@click.option("--file", type=options.FILE, help="The file that it is speaking of.")
@click.option("--exchange", metavar="ID", help="Explain the quote as this exchange has it.")
@options.conversation
@options.since
@options.ledger
@options.as_json
def blame(
    quoted: str | None,
    file: Path | None,
    store: str | None,
    rules: list[Rule],
    as_json: bool,
    **filters: Any,
) -> None:
    """Say who put a line there: client, rule, path or upstream.

    With no --quote, list the misquotes that hopdiff found by itself.

    \b
    Example:
      hopdiff blame --quote 'if (item.skip) ;' --file agent.js
    """
    if file and quoted is None:
        raise click.UsageError("--file needs a --quote to look for")
    quoted = read_text(Path("-")) if quoted == "-" else quoted
    source = plain_lines(read_source(file)) if file else None
    with open_ledger(store) as reader:
        scope = reader.resolve(Filters(**filters))
        if quoted is None:
            listed = misquotes(reader, scope)
            warn_of_damage(reader.damage)
            if as_json:
                print_json(listed._asdict())
            else:
                print_misquotes(listed, store)
            return
        with progress_bar("Searching", reader.count, after=1) as advance:
            found = blame_search.blame(reader, quoted, source, advance, rules, scope)
        warn_of_damage(reader.damage)
    if as_json:
        print_json(_blame_json(found))
    else:
        _print_blame(found, store)


def _blame_json(found: Blame) -> dict[str, object]:
    def place(one: Appearance | None) -> dict[str, object]:
        cause, where = one.origin[:2] if one else (Cause.NOT_FOUND, None)
        return {
            "cause": cause,
            "exchange": one and one.record.id,
            "conversation": one and one.record.conversation,
            "rule": where if cause is Cause.RULE else None,
            "hop": None if cause is Cause.RULE else where,
            "last_tap": one and one.record.last_tap,
            "unseen": one and one.unseen,
            "explanation": one and blame_report.explanation(one),
        }

    return place(found.first) | {
        "newest_exchange": found.newest and found.newest.id,
        "explanation": blame_report.sentence(found),
        "quote": without_secrets(found.quote.bare),
        "is_sure": blame_report.is_sure(found),
        "note": blame_report.note(found),
        "stops": [stop._asdict() for stop in blame_report.stops(found)],
        "others": list(map(place, found.others)),
        "has_more": found.has_more,
        "nearest": blame_report.nearest(found),
    }


def _print_blame(found: Blame, store: str | None) -> None:
    console, record = make_console(), found.first.record if found.first else None
    if record:
        console.print(summary_line(record))
        if found.newest and found.newest.id != record.id:
            console.print(f"It first appeared there, and last in {found.newest.id[:8]}.")
        console.print()
    for place, has_quote, line, where in blame_report.stops(found):
        style, mark = ("bold red", "▶") if has_quote else ("", " ")
        text = (printable(line), style) if line else ("(not there)", "dim")
        source = (f"   {printable(where)}", "dim")
        console.print(Text.assemble(f"  {place:17}{mark} ", text, source))
    cause = found.origin.cause
    gap = "\n" if record else ""
    console.print(
        Text.assemble(gap, (cause.value, "bold"), ": ", printable(blame_report.sentence(found)))
    )
    if more := blame_report.note(found):
        console.print(printable(more))
    if found.first and found.first.unseen:
        console.print(f"To check: {printable(with_ledger(store, found.first.loss)['command'])}")
    elif record and cause is Cause.UPSTREAM and not found.origin.from_history:
        replay = command(store, "ab", "init", "--exchange", record.id, "--quote", found.quote.bare)
        console.print(f"To tell which, replay it down two paths:\n  {replay}")
    elif record and found.origin.where == "gateway" and cause is not Cause.RULE:
        export = command(store, "export", record.id[:8], "--out", "proof")
        console.print(f"To write the proof, for whoever runs the gateway:\n  {export}")
    if lines := blame_report.nearest(found):
        console.print("\nThe nearest lines:", *(f"  {printable(line)}" for line in lines), sep="\n")
    if found.others:
        console.print("\nIn other conversations:")
    for origin, record, *_, unseen in found.others:
        when = (f"  {local_time(record.time)} ", "dim")
        named = (printable(f"  in {conversation_name(record)}"), "dim")
        detail = f"the line was {unseen} lost" if unseen else origin.where
        hop = printable(f" ({detail})" if detail else "")
        short = printable(f"{record.id[:8]} ")
        console.print(Text.assemble(when, short, (origin.cause.value, "bold"), hop, named))
    if found.has_more:
        console.print("There may be more. To narrow it down, give --since or --conversation.")


@click.command()
@click.argument("exchange")
@click.option("--out", type=options.FOLDER, required=True, help="The folder to write in.")
@click.option("--whole", is_flag=True, help="Leave nothing out of the two bodies.")
@options.ledger
def export(exchange: str, out: Path, whole: bool, store: str | None, rules: list[Rule]) -> None:
    """Write the proof of a change, for a vendor. Nothing is sent.

    It writes the body on both sides of the hop, cut down to what changed, and a README.md.
    What a rule matched is hidden in all three.

    \b
    Example:
      hopdiff export 3fa85f64 --out proof
    """
    from ...ab_runs.atomic_files import make_private_folder, save_bytes  # It brings in aiohttp.

    with open_ledger(store) as reader:
        proof = proof_of(reader, reader.find(exchange), whole, rules)
    contents = dict(zip(FILES, proof.bodies, strict=True)) | {"README.md": readme(proof).encode()}
    if taken := [name for name in contents if (out / name).exists()]:
        raise InputError(f"{out / taken[0]}: it exists; name another folder")
    make_private_folder(out)
    for name, content in contents.items():
        save_bytes(out / name, content)
        say(f"{out / name}  {len(content):,} bytes")
    if proof.has_hidden_text and proof.censor.goes_by_lines:
        note = (
            f"The request sent on {sent_on_count(proof.record)}, so every word of those lines"
            " is hidden. To hide only the matches, give the --config that it was recorded with."
        )
        say(note, err=True)
    click.echo("Nothing was sent. Read all three before you pass them on.")
