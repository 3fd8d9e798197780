"""The `hopdiff` command. It exits 0 if all is fine, 1 on a finding, and 2 on wrong input."""

import io
import os
import signal
import sys
from importlib import import_module

import click

# By job, each command's file and the start of its help. A test holds that to its docstring.
_JOBS = {
    "Put hopdiff in the path": {
        "demo": ("demo", "Watch a small window and a careless scrubber get a model blamed."),
        "serve": ("proxy", "Run the proxy."),
        "run": ("proxy", "Run a command or a coding agent behind a proxy of its own."),
        "intercept": ("proxy", "Run as an HTTP(S) proxy, for tools with no base-URL setting."),
        "scrub": ("offline", "Try the rules on a text or a request, and send nothing."),
    },
    "See what happened": {
        "ui": ("upkeep", "Browse the ledger in a read-only page."),
        "summary": ("ledger", "Give each route's health, alerts, changes and matches sent on."),
        "alerts": ("ledger", "List the warnings and errors about exchanges, newest first."),
        "log": ("ledger", "List the ledger's exchanges, newest first."),
        "show": ("show", "Show one exchange and what changed in it."),
    },
    "Find the cause": {
        "blame": ("diagnosis", "Say who put a line there: client, rule, path or upstream."),
        "diff": ("offline", "Say what changed between two saved bodies, and if it matters."),
        "probe": ("probe", "Test a gateway or a router, or a recorded request."),
        "ab": ("ab", "Count fabrications on two paths or more, and find their cause."),
        "export": ("diagnosis", "Write the proof of a change, for a vendor."),
    },
    "Look after the ledger": {
        "verify": ("upkeep", "Check that no record or body was edited, removed or reordered."),
        "rekey": ("upkeep", "Make a config's key the one that its ledger accepts."),
    },
    "Evidence checks, on a model's claims": {
        "gate": ("gate", "Pass only findings whose quote is whole lines of their file."),
        "cite": ("cite", "Check each cited claim against its source, by its words."),
        "judge": ("judge", "Have a model check a text against a policy."),
        "review": ("review", "Review code: a model drafts, the gate culls, and you sign off."),
    },
}
_COMMANDS = {name: found for commands in _JOBS.values() for name, found in commands.items()}


class _Commands(click.Group):
    """Imports only the file of the command that runs, and none for `hopdiff --help`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f".commands.{_COMMANDS[cmd_name][0]}", __package__)
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for job, commands in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(n.ljust(width), text) for n, (_, text) in commands.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hopdiff", message="hopdiff %(version)s")
def hopdiff() -> None:
    """Did the model make it up, or did something on the way change the payload?

    \b
    Example:
      hopdiff demo
    """


def main() -> None:
    # These reload on SIGHUP, which must not end them while they are still being imported.
    reloads = sys.argv[1:2] in (["serve"], ["intercept"]) and sys.platform != "win32"
    if reloads and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda number, frame: None)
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
