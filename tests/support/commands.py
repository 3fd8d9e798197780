"""The installed `hopdiff` command, as a process or in this one."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import click
from click.testing import CliRunner

from hopdiff.cli import main
from hopdiff.integrity import InputError

from .proxies import until

HOPDIFF = str(Path(sys.executable).with_name("hopdiff"))
PIPE = asyncio.subprocess.PIPE


def every_command(command=main.hopdiff, words=()):
    found, context = [(words, command)], click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        found += every_command(command.get_command(context, name), (*words, name))
    return found


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def complaint(self):
        """The one line that wrong input gets."""
        assert self.code == 2, self
        assert self.err.count("\n") == 1, self.err
        return self.err


async def hopdiff(*arguments, stdin=b"", cwd=None):
    process = await asyncio.create_subprocess_exec(
        HOPDIFF, *map(str, arguments), stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=cwd
    )
    try:
        out, err = await asyncio.wait_for(process.communicate(stdin), 300)
    finally:
        if process.returncode is None:
            process.kill()
    return Result(process.returncode, out.decode(), err.decode())


def hopdiff_here(*arguments, stdin=None):
    """Run the command inside this process, which is a hundred times quicker than starting one."""
    words = list(map(str, arguments))
    ran = CliRunner().invoke(main.hopdiff, words, input=stdin, standalone_mode=False)
    if isinstance(ran.exception, InputError):
        return Result(2, ran.stdout, f"{ran.exception}\n")
    if ran.exception:
        raise ran.exception
    return Result(ran.return_value or 0, ran.stdout, ran.stderr)


def modes_in(folder):
    return {path.stat().st_mode & 0o777 for path in (folder, *folder.rglob("*"))}


class Service:
    def __init__(self, process):
        self.process, self.log = process, []

    def events(self, name):
        return [event for event in self.log if event["event"] == name]

    async def read(self):
        async for line in self.process.stderr:
            self.log.append(json.loads(line) if line.startswith(b"{") else {"event": line.decode()})


@asynccontextmanager
async def service(*arguments, **options):
    """A command that listens, once it does."""
    process = await asyncio.create_subprocess_exec(
        HOPDIFF, *map(str, arguments), stderr=PIPE, limit=2**24, **options
    )
    running = Service(process)
    reader = asyncio.create_task(running.read())
    try:
        await until(lambda: running.events("route") or reader.done())
        assert running.events("listening"), running.log
        running.url = running.events("listening")[0]["url"]
        yield running
    finally:
        if process.returncode is None:
            process.terminate()
        await asyncio.wait_for(asyncio.gather(process.wait(), reader), 300)
