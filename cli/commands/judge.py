"""The command that has a model check a text, and quote what it objects to."""

import asyncio
from pathlib import Path

import click

from ...ab_runs.client import Target, open_shielded_client
from ...ab_runs.judge import Judge, Judgement
from ...integrity.errors import errors_from
from ...integrity.rules.pattern import Pattern
from ...proxy.config.settings import Config
from ...proxy.reporting.terminal import printable
from ...proxy.text_files import read_text
from .. import model_options, options
from ..views.streams import print_json


@click.command()
@click.argument("text_file", type=options.FILE_OR_STDIN)
@click.option("--policy", type=options.FILE, required=True)
@model_options.model()
@model_options.rules
@click.option("--first-model", help="A one-word judge that answers first.")
@click.option(
    "--discount-reserved",
    is_flag=True,
    help="Ask again if it quotes only example.com and the like.",
)
@click.option(
    "--discount", metavar="PATTERN", multiple=True, help="Ask again if its quote has this."
)
@options.as_json
def judge(
    text_file: Path,
    policy: Path,
    target: Target,
    config: Config | None,
    first_model: str | None,
    discount_reserved: bool,
    discount: tuple[str, ...],
    as_json: bool,
) -> int:
    """Have a model check a text against a policy. To block, it must quote the text.

    It exits 1 on BLOCK.

    \b
    Example:
      hopdiff judge note.txt --policy policy.txt --base-url http://127.0.0.1:8080/v1 --model m
    """
    with errors_from("--discount"):
        patterns = [Pattern(pattern) for pattern in discount]
    wording, text = read_text(policy), read_text(text_file)
    shield = model_options.shield_of(config)
    asked = Judge(wording, None, discount_reserved, patterns, shield.rules, text_file.name)

    async def decide() -> Judgement:
        async with open_shielded_client(target, shield) as client:
            return await asked.decide(client, text, first_model)

    judgement = asyncio.run(decide())
    if as_json:
        print_json(judgement)
    else:
        evidence = f": {printable(judgement.quote)}" if judgement.quote else ""
        click.echo(judgement.verdict + (evidence if judgement.grounded else ", ungrounded"))
        if judgement.answer is not None:
            click.echo(f"The model's last answer: {printable(judgement.answer[:300])}")
            click.echo("It must be JSON, and quote the text to block. Small models need --schema.")
    return int(judgement.verdict == "BLOCK")
