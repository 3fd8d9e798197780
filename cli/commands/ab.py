"""Commands that plan, run and report experiments."""

import asyncio
import os
import shlex
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

import click

from ...ab_runs.atomic_files import is_read_only, save_bytes
from ...ab_runs.experiment import runner
from ...ab_runs.experiment.grading import score_again
from ...ab_runs.experiment.planning import load_experiment
from ...ab_runs.experiment.report import build_report, write_report
from ...ab_runs.experiment.run_folder import RunFolder
from ...ab_runs.experiment.starter import SuspectPath, starter_spec, suspect_of, untestable_alerts
from ...ab_runs.prompts import SAMPLE_NAME, sample_source
from ...integrity.errors import InputError
from ...integrity.evidence.gate import Strictness
from ...integrity.jsontext.values import decode_text, parse_if_json
from ...integrity.rules.rule import Rule
from ...proxy.config.locations import is_url, shown
from ...proxy.config.settings import Config
from ...proxy.reporting.terminal import printable
from .. import model_options, options
from ..views.experiments import print_report
from ..views.streams import print_json, progress_bar, warn

_folder = click.argument("folder", metavar="DIR", type=options.FOLDER)


@click.group()
def ab() -> None:
    """Count fabrications on two paths or more, and find their cause.

    \b
    Example:
      hopdiff ab init && hopdiff ab run experiment.toml --out runs/first
    """


@ab.command()
@click.argument("spec", type=options.FILE, default="experiment.toml")
@click.option(
    "--file", "files", type=click.Path(exists=True, path_type=Path), multiple=True, help="To audit."
)
@click.option("--exchange", metavar="ID", help="Replay this exchange, and test its alerts.")
@click.option("--quote", help="With --exchange, count only this line.")
@options.ledger
def init(
    spec: Path,
    files: tuple[Path, ...],
    exchange: str | None,
    quote: str | None,
    store: str | None,
    rules: list[Rule],
) -> None:
    """Write a spec to start from.

    \b
    Example:
      hopdiff ab init --exchange 3fa85f64 --quote 'if (item.skip) ;'
    """
    if (quote and not exchange) or (exchange and files):
        raise click.UsageError("--quote goes with --exchange, and --file does not")
    config = click.get_current_context().params["config_file"]
    ruled = ["--config", str(config)] if rules else []
    command = shlex.join(["hopdiff", "ab", "run", str(spec), *ruled, "--out", _unused_folder()])
    if spec.exists():
        raise InputError(f"{spec}: it exists; name another file, as in `hopdiff ab init b.toml`")
    suspect, ledger, case = SuspectPath(), None, dict[str, str | list[str]]()
    if exchange:
        # SQLAlchemy is slow to import.
        from ...ab_runs.experiment.replay import was_ever_replied
        from ...proxy.ledger.reader import open_ledger

        with open_ledger(store) as reader:
            record = reader.find(exchange)
            request = parse_if_json(decode_text(reader.body_at(record, "client", "request")))
            if quote and not was_ever_replied(reader, record, quote, rules):
                warn("that exchange does not carry the quote in its reply; check its spelling")
        suspect = suspect_of(record, request if isinstance(request, dict) else {})
        for reason in untestable_alerts(record, suspect):
            warn(printable(reason))
        if store:
            ledger = shown(store) if is_url(store) else str(Path(store).absolute())
        case |= {"exchange": record.id} | ({"quote": quote} if quote else {})
    else:
        case["files"] = _named_beside(spec, files)
    save_bytes(spec, starter_spec(command, case, suspect, ledger).encode())
    if suspect.events:
        tested = " and ".join(suspect.events)
        click.echo(f'Wrote {spec}, which tests {tested}. Give the arm "direct" its base_url, then:')
        click.echo(f"  {command}")
    else:
        click.echo(f"Wrote {spec}. Give each arm its base_url and model, then:\n  {command}")


def _unused_folder() -> str:
    """`ab run` refuses a folder that holds the run of another spec."""
    folders = chain(["runs/first"], (f"runs/{number}" for number in count(2)))
    return next(folder for folder in folders if not Path(folder).exists())


def _named_beside(spec: Path, files: Sequence[Path]) -> list[str]:
    if not files:
        files = [spec.with_name(SAMPLE_NAME)]
        if not files[0].exists():
            files[0].write_text(sample_source(), "utf-8")
    return [Path(os.path.relpath(file, spec.parent)).as_posix() for file in files]


@ab.command()
@click.argument("spec", type=options.FILE)
@click.option("--out", type=options.FOLDER, required=True, help="For the trials and the report.")
@click.option("--retry-errors", is_flag=True, help="Also run again each trial that was an error.")
@click.option("--override", metavar="REASON", help="Exit 0 although a decision rule fails.")
@options.ledger
@options.as_json
def run(
    spec: Path,
    out: Path,
    retry_errors: bool,
    override: str | None,
    store: str | None,
    config: Config | None,
    as_json: bool,
) -> int:
    """Run an experiment, or resume it.

    The rules of --config apply in every arm.

    It exits 1 if a decision rule fails, if every trial was an error, or if it is unfinished.

    \b
    Example:
      hopdiff ab run examples/real-ab.toml --out runs/real-ab
    """
    if override is not None and not override.strip():
        raise click.UsageError("--override needs a reason")
    shield = model_options.shield_of(config)
    experiment, folder = load_experiment(spec, store, shield), RunFolder(out)
    click.get_current_context().with_resource(folder.locked())
    wanted = runner.pending(experiment, folder, retry_errors)
    for warning in runner.warnings_before(experiment, len(wanted)) if wanted else ():
        warn(warning)
    try:
        with progress_bar("Trials", lambda: len(wanted)) as advance:
            asyncio.run(runner.run_trials(experiment, wanted, folder, advance))
    except KeyboardInterrupt:
        click.echo(f"\nTrials saved: {len(folder.trials())}. Run it again to resume.", err=True)
        raise
    if override:
        folder.override(override)
    return int(not _report(out, as_json))


@ab.command()
@_folder
@options.as_json
def report(folder: Path, as_json: bool) -> None:
    """Print a run's report, and write it as report.md and report.html.

    \b
    Example:
      hopdiff ab report runs/first
    """
    _report(folder, as_json)


@ab.command()
@_folder
@click.option("--match", type=options.MATCH, help="The default is what the run used.")
@options.as_json
def score(folder: Path, match: Strictness | None, as_json: bool) -> None:
    """Grade a run's saved replies again. No model is called.

    \b
    Example:
      hopdiff ab score runs/first --match exact
    """
    score_again(RunFolder(folder), match)
    _report(folder, as_json)


def _report(path: Path, as_json: bool) -> bool:
    folder = RunFolder(path)
    folder.convert()
    built = build_report(folder.plan(), folder.trials())
    if is_writable := not is_read_only(path):
        write_report(built, path)
    else:
        warn(f"{path} is read-only, so no report is written there.")
    if as_json:
        print_json(built.summary)
    else:
        print_report(built)
    if is_writable and not as_json:
        click.echo(f"\nThe whole report: {path / 'report.html'}")
    return built.summary.passed
