"""Every `ann@harbour.example` is in contact details and must go. Every `bot@` is in code."""

import base64
import random
import textwrap

import pytest

from hopdiff.integrity import Rule, Words, find_spans, scrub
from hopdiff.integrity.rules.presets import PRESETS
from hopdiff.integrity.spans.contact_details import as_words

EMAIL, BOT = "ann@harbour.example", "bot@harbour.example"
DETAILS = {
    "card": f"Ann T. Holm\n\nSystems administrator\n\nPhone:\n61-22-40-17\n\nE-mail:\n{EMAIL}\n\n"
    "Website:\nhttps://www.harbour.example/\n\nAddress:\n4 Mill Lane\n Suite 12\n LEEDS",
    "signature": f"--\nAnn Holm | Head of R&D\nT: +44 (0)20 7946 0958 | E: {EMAIL}",
    "signature with bare labels": f"Ann Holm\nm: 07700 900123\ne: {EMAIL}\nw: harbour.example",
    "form": f"First name: Ann\nOrder no.: 55-1023\nEmail: {EMAIL}\nSubmitted: 2026-02-03 14:22",
    "form in lower case": f"name: Ann Holm\nemail: {EMAIL}\nphone: 555-0142",
    "form under a heading": f"# Contact\nName:\tAnn\nEmail:\t{EMAIL}\nZIP:\t74103",
    "form with no spaces": f"Name:Ann\nEmail:{EMAIL}\nTel:5550142",
    "form with boxes": f"Name: [Ann Holm]\nEmail: [{EMAIL}]\n[x] Send me news",
    "columns": f"Name      Ann Holm\nEmail     {EMAIL}\nPhone     555-0142",
    "table": f"| Name | Email |\n|---|---|\n| Ann | {EMAIL} |",
    "indented": f"    Ann Holm\n    4 Mill Lane\n    LEEDS LS1 4AB\n    {EMAIL}",
    "quoted": f"> Ann Holm\n> PO Box 12\n> {EMAIL}",
    "recipients": f"From: Ann <{EMAIL}>\nTo: {EMAIL}; {EMAIL};\nSubject: RE: Order 5521",
    "link": f"**Ann Holm**\n[{EMAIL}](mailto:{EMAIL})",
    "phone and email with a slash": f"Ann Holm\nPhone/Fax: 555-0142 / 555-0143\nE-Mail: {EMAIL}",
    "in German": f"Jörg Voß\nAm Hafen 3a\nD-28217 Bremen\nTel. 0421/123456\nE-Mail: {EMAIL}",
    "in Japanese": f"森田 葵\n〒980-0811 仙台市青葉区1-2-3\nTEL：022-123-4567\nメール：{EMAIL}",
}
CODE = {
    "yaml": f"maintainer:\n  name: Build Bot\n  email: {BOT}",
    "yaml with a form's keys": f"contact:\n  name: Build Bot\n  email: {BOT}",
    "yaml list": f"- name: Build Bot\n  email: {BOT}\n- name: Other\n  email: {BOT}",
    "flat yaml": f"host: smtp\nport: 25\nemail: {BOT}",
    "json": f'{{\n  "name": "Build Bot",\n  "email": "{BOT}"\n}}',
    "ini": f"[user]\n\tname = Build Bot\n\temail = {BOT}",
    "comment": f"# Author: Build Bot <{BOT}>\n\nimport os\nimport sys",
    "docstring": f'import os\n\ndef f():\n    """Greets.\n\n    Contact: {BOT}\n    """',
    "git log": f"commit 3f2a9c1d8e\nAuthor: Build Bot <{BOT}>\nDate:   Mon Mar 2 10:00:01 2026",
    "command": f"git config --global user.email {BOT}",
    "dockerfile": f"FROM python:3.12\nMAINTAINER Build Bot <{BOT}>\nRUN make",
    "csv": f"id,name,email\n1,Bot,{BOT}\n2,Other,{BOT}",
    "sql": f"SELECT id\nFROM users\nWHERE email LIKE '{BOT}'",
    "between code": f"x = load();\n\n    Email: {BOT}\n\nsave(x);",
}
SETTINGS = ["{}", "Here it is:\n{}", "Please look at this.\n\n{}\n\nWhat do you make of it?"]


def scrubbed(text, preset="email"):
    return scrub(text, [Rule(preset, PRESETS[preset], "[GONE]")])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=ascii)
@pytest.mark.parametrize("kind", DETAILS)
def test_contact_details_are_prose(kind, line_end):
    for setting in SETTINGS:
        text = setting.format(DETAILS[kind]).replace("\n", line_end)
        assert scrubbed(text) == text.replace(EMAIL, "[GONE]")


@pytest.mark.parametrize("kind", CODE)
def test_code_that_names_a_person_is_still_code(kind):
    for setting in SETTINGS:
        text = setting.format(CODE[kind])
        assert scrubbed(text) == text


def test_a_signature_under_code_is_prose():
    text = f"{CODE['json']}\n\n{DETAILS['signature']}"
    assert scrubbed(text) == text.replace(EMAIL, "[GONE]")


@pytest.mark.parametrize(
    "address",
    [
        "Zephyrine Holm\n4 Mill Lane\n Suite 12\n LEEDS",
        "    Zephyrine Ltd\n    PO Box 9\n    RENO NV 89501",
        "Zephyrine Voß\nBirkenstraße 12\n34117 Kassel",
    ],
    ids=ascii,
)
def test_a_name_in_an_address_block_goes(address):
    text = f"Ship to:\n\n{address}"
    rules = [Rule("name", Words(["Zephyrine"]), "[GONE]")]
    assert scrub(text, rules) == text.replace("Zephyrine", "[GONE]")


def test_a_card_number_after_a_ragged_address_goes():
    text = "Bill it to 210 Quay Road 63\nDOVER\n, nan\n 51971 for this card: 4111111111111111"
    assert scrubbed(text, "credit-card") == text.replace("4111111111111111", "[GONE]")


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
