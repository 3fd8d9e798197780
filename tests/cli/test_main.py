import os
import pty
import subprocess
import sys
from collections import ChainMap
from importlib.metadata import version

import click
import pytest

from support.bodies import ROOT, ask
from support.commands import HOPDIFF, every_command, hopdiff
from support.flows import Rig
from support.ledgers import write


async def test_version():
    assert (await hopdiff("--version")).out == f"hopdiff {version('hopdiff')}\n"


@pytest.mark.parametrize(("words", "command"), every_command())
def test_every_help_has_an_example_of_its_own_command(words, command):
    example = command.get_help(click.Context(command)).partition("Example")[2]
    assert " ".join(["hopdiff", *words]) in example


async def test_help_lists_each_command_under_its_job_with_its_whole_first_sentence():
    *_, listed = (await hopdiff("--help")).out.partition("this message and exit.\n\n")
    jobs = [
        dict(line.split(None, 1) for line in job.splitlines()[1:]) for job in listed.split("\n\n")
    ]
    commands = {words[0]: command for words, command in every_command() if len(words) == 1}
    assert ChainMap(*jobs) == {name: one.get_short_help_str(200) for name, one in commands.items()}
    assert list(jobs[-1]) == ["gate", "cite", "judge", "review"]


def test_help_imports_no_command():
    script = (
        "import sys; from hopdiff.cli.main import hopdiff;"
        " hopdiff.main(['--help'], standalone_mode=False);"
        " print(sorted(name for name in sys.modules if name.startswith('hopdiff.')))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    assert printed.endswith("['hopdiff.cli', 'hopdiff.cli.main']\n")


@pytest.mark.parametrize("command", ["log", "alerts", "summary", "verify"])
def test_listing_a_ledger_waits_for_no_slow_import(tmp_path, command):
    store = write([Rig().exchange(ask("Hi"))], tmp_path / "ledger.db")
    script = (
        "import sys; from hopdiff.cli.main import hopdiff;"
        " hopdiff.main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    words = [sys.executable, "-c", script, command, "--ledger", store]
    loaded = subprocess.check_output(words, text=True, timeout=60).split()
    slow = {"sqlalchemy", "asyncio", "hopdiff.integrity.dialects", "hopdiff.integrity.rules"}
    assert ("sqlite3" in loaded, slow.intersection(loaded)) == (True, set())


async def test_completion(monkeypatch):
    monkeypatch.setenv("_HOPDIFF_COMPLETE", "bash_source")
    assert "complete -o nosort" in (await hopdiff()).out
    monkeypatch.setenv("_HOPDIFF_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", "hopdiff blame --q")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert (await hopdiff()).out == "plain,--quote\n"


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_no_color_on_a_terminal(no_color, is_coloured):
    ours, theirs = pty.openpty()
    command = [HOPDIFF, "diff", ROOT / "examples/sent.json", ROOT / "examples/received.json"]
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    with os.fdopen(ours, "rb", buffering=0) as terminal, os.fdopen(theirs, "wb") as output:
        subprocess.run(command, stdout=output, env=environment, timeout=60, check=False)
        shown = terminal.read(2**16)
    assert b"continue" in shown
    assert (b"\x1b[31m" in shown or b";31m" in shown) == is_coloured


async def test_a_terminal_that_takes_only_ascii(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    for name, text in (("a", "Zoë left"), ("b", "Zoë")):
        (tmp_path / name).write_text(f'{{"input": "{text}"}}', "utf-8")
    result = await hopdiff("diff", tmp_path / "a", tmp_path / "b")
    assert (result.code, result.err, "Zo\\xeb left" in result.out) == (1, "", True)
