import io

from hopdiff.proxy.config.settings import LogSettings
from support.bodies import FENCED, ask
from support.proxies import DROP_CONTINUE, log_to

CONSOLE = '[log]\nformat = "console"'


async def test_a_quiet_exchange_is_one_line(proxy):
    hop = await proxy(CONSOLE)
    await hop.post(ask("Hi"))
    (line,) = hop.output.getvalue().splitlines()
    assert "identical  200 POST /v1/chat/completions" in line


async def test_payload_text_is_neither_markup_nor_a_control_code(proxy):
    hop = await proxy(CONSOLE, DROP_CONTINUE)
    await hop.post(ask("\x1b[2J[red]continue\r\u2028\x9b:smile:"))
    assert "    - \\x1b[2J[red]continue\\r\\u2028\\x9b:smile:\n" in hop.output.getvalue()


async def test_a_terminal_gets_a_coloured_word_diff(proxy, monkeypatch):
    hop = await proxy(route=DROP_CONTINUE)
    await hop.post(ask(FENCED))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    screen = io.StringIO()
    screen.isatty = lambda: True

    log_to(screen, LogSettings()).write(**hop.events("integrity.corrupted")[0])

    assert "if (x.skip) \x1b[7;31mcontinue\x1b[0m;" in screen.getvalue()
