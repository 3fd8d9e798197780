"""Print JSON, or a body's own bytes, for another program to read."""

import sys

import click


def print_json(value: object) -> None:
    from ...proxy.reporting.log import ascii_json

    click.echo(ascii_json(value))


def print_bytes(content: bytes) -> None:
    """Print the bytes exactly, unless a terminal would obey the control codes in them."""
    if sys.stdout.isatty():
        from ...proxy.reporting.terminal import printable

        lines = content.decode(errors="replace").replace("\r\n", "\n").split("\n")
        content = "\n".join(map(printable, lines)).encode()
    click.echo(content, nl=False)
