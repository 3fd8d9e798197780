import pytest

from support.bodies import ask, encode
from support.commands import hopdiff
from support.proxies import NAMES

TEXT = "\ufeffAsk Zephyrine.\r\n```\r\nx = zephyrine\r\n```\r\nNo final line end \x1b[2J"


@pytest.fixture
def config(tmp_path):
    (tmp_path / "rules.toml").write_text(NAMES)
    return tmp_path / "rules.toml"


async def test_a_file_and_stdin_come_out_with_only_the_edits(config, tmp_path):
    (tmp_path / "a.md").write_bytes(TEXT.encode())
    for source in (tmp_path / "a.md", "-"):
        result = await hopdiff("scrub", source, "--config", config, stdin=TEXT.encode())
        assert result == (0, TEXT.replace("Zephyrine", "[NAME]"), "")


async def test_a_request_body_keeps_its_spelling(config):
    body = encode(ask("Ask Zephyrine é", seed=10**30, user="Zephyrine"))
    result = await hopdiff("scrub", "--config", config, "--api", "openai-chat", stdin=body)
    assert result.out.encode() == body.replace(b"Zephyrine", b"[NAME]", 1)


async def test_explain_names_each_layer_edit_and_match_that_is_sent_on(config):
    result = await hopdiff("scrub", "--config", config, "--explain", stdin=TEXT.encode())
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert "3 fence │ x = zephyrine" in lines
    assert lines[-2:] == ["1:6 edit clients → '[NAME]'", "3:5 sent on clients: fence"]
    assert "\x1b" not in result.out


@pytest.mark.parametrize(
    ("variables", "has_key"),
    [({}, False), ({"FORCE_COLOR": "1"}, True), ({"FORCE_COLOR": "1", "NO_COLOR": "1"}, False)],
)
async def test_explain_prints_its_colour_key_only_in_colour(
    config, monkeypatch, variables, has_key
):
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in (variables | {"TERM": "xterm"}).items():
        monkeypatch.setenv(name, value)
    result = await hopdiff("scrub", "--config", config, "--explain", stdin=b"Ask Zephyrine.")
    assert ("prose" if has_key else "Ask ") in result.out.splitlines()[0]


async def test_what_would_be_blocked_exits_1_and_is_not_printed(config):
    config.write_text(NAMES + 'in_code = "block"')
    result = await hopdiff("scrub", "--config", config, stdin=TEXT.encode())
    assert (result.code, result.out) == (1, "")
    assert "line 3" in result.err


async def test_a_body_that_is_not_json_gets_one_line(config, tmp_path):
    (tmp_path / "a.json").write_text('{"messages":\n [')
    result = await hopdiff("scrub", tmp_path / "a.json", "--config", config, "--api", "gemini")
    assert "a.json: not JSON at line 2" in result.complaint()
