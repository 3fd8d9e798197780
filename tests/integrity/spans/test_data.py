import base64
import random
import textwrap

import pytest

from hopdiff.integrity import Rule, find_spans, scrub
from hopdiff.integrity.rules.presets import PRESETS
from hopdiff.integrity.spans.data import as_words


def private_key(kind="RSA "):
    body = textwrap.fill(base64.b64encode(random.Random(1).randbytes(400)).decode(), 64)
    return f"-----BEGIN {kind}PRIVATE KEY-----\n{body}\n-----END {kind}PRIVATE KEY-----"


KEY = private_key()
RULES = [Rule("secret", PRESETS["secret"], "[KEY]")]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=ascii)
@pytest.mark.parametrize("kind", ["", "RSA ", "OPENSSH "])
@pytest.mark.parametrize(
    "setting",
    [
        "{}",
        "Here is my key:\n{}",
        "Here is my key: {}",
        "Here is my key:\n\n{}\n\nWhy does the server refuse it?",
        "This is what I have in ~/.ssh/id_rsa on the laptop:\n{}\nIs it valid?",
        "my deploy_key for prod is\n{}\nthanks",
        "I ran this:\n\nssh -i key.pem host\nexit 255\n\nAnd here is the key that I used:\n\n{}",
    ],
    ids=ascii,
)
def test_a_key_in_prose_goes_whole(setting, kind, line_end):
    text = setting.format(private_key(kind)).replace("\n", line_end)
    assert scrub(text, RULES) == setting.format("[KEY]").replace("\n", line_end)


@pytest.mark.parametrize(
    "text",
    [
        f"Here is my key:\n```\n{KEY}\n```",
        f'<file path="test.pem">\n{KEY}\n</file>',
        f"<output>\n{KEY}\n</output>",
        f'import ssl\n\nKEY = """\n{KEY}\n"""',
        f'KEY = """{KEY}"""',
        f"const key = `\n{KEY}\n`;",
        f"cat > test.pem <<EOF\n{KEY}\nEOF",
        f"tls:\n  key: |\n{textwrap.indent(KEY, '    ')}",
        f'{{"private_key": "{KEY}"}}'.replace("\n", "\\n"),
        f'PORT=443\nTLS_KEY="{KEY}"',
    ],
    ids=lambda text: ascii(text[:16]),
)
def test_a_key_in_code_stays(text):
    assert scrub(text, RULES) == text


def test_a_key_is_no_code_even_where_no_preset_matched_it():
    assert find_spans(f"Here is my key:\n{KEY}") == []


@pytest.mark.parametrize(
    ("text", "data", "expected"),
    [
        ("Ann <a@b.cd> wrote", [(5, 11)], "Ann xxxxxxxx wrote"),
        ("__a@b.cd__", [(2, 8)], "xxxxxxxxxx"),
        ("a@b.cd(work)", [(0, 6)], "xxxxxxxxxxxx"),
        ("f(a@b.cd)", [(2, 8)], "f(xxxxxx)"),
        ("1 2\n3 4!", [(2, 7), (0, 5), (2, 3)], "xxxxxxx!"),
    ],
)
def test_data_becomes_one_word_of_the_same_length(text, data, expected):
    assert as_words(text, data) == expected


def test_an_ip_address_does_not_make_contact_details_of_a_config_file():
    text = "    nameserver 10.1.2.3\n    options rotate"
    assert find_spans(as_words(text, [(15, 23)]))[0].char_end == len(text)
