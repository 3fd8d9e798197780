"""This is the `hopdiff` command.

It exits 0 if all is fine, 1 on a finding, and 2 on wrong input.
"""

import io
import os
import sys
from importlib import import_module

import click

_FILES = {
    "demo": "demo",
    "proxy": "serve run intercept",
    "offline": "scrub diff",
    "ledger": "log alerts summary verify rekey ui",
    "show": "show",
    "diagnosis": "blame export",
    "ab": "ab",
    "probe": "probe",
    "evidence": "gate cite judge",
    "review": "review",
}
COMMANDS = {name: file for file, names in _FILES.items() for name in names.split()}


class _Commands(click.Group):
    """A command's file imports what it needs only when it runs, which keeps `--help` quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f".commands.{COMMANDS[cmd_name]}", __package__)
        command: click.Command = getattr(module, cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hopdiff", message="hopdiff %(version)s")
def hopdiff() -> None:
    """Did the model make it up, or did something on the way change the payload?

    \b
    Example:
      hopdiff demo
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A payload may hold any character, and not every terminal's encoding can.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(hopdiff.main(prog_name="hopdiff", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        sys.exit(2)
    except click.Abort:
        sys.exit(130)
    except click.ClickException as error:
        _fail(error.format_message())
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ValueError as error:
        from ..integrity.errors import InputError

        if not isinstance(error, InputError):
            raise
        _fail(str(error))


def _fail(message: str) -> None:
    line = " ".join(message.split())
    click.echo(
        "hopdiff: " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), err=True
    )
    sys.exit(2)
