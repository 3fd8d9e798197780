"""A client's files, the shortest config for them, and a view of what the model reads of each."""

import json
import re

from hopdiff.integrity import scrub
from hopdiff.integrity.rules.stand_ins import CODE, NOTES
from hopdiff.proxy.config.settings import RuleSettings

from .tool_turns import tool_turn

LISTED = ("Ann Lee", "Ann", "Globex", "O'Neil", "Zoë")
THREE_RULES = f"""
[[rule]]
words = {json.dumps(LISTED)}

[[rule]]
preset = "email"

[[rule]]
preset = "secret"
"""
KEY = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"
KEYS = (KEY, "Summer2026!", "hunter2hunter2", "s3cr3tPassw0rd")
ADDRESSES = ("ann@example.com", "pat@example.org")

DATA = {
    "customers.csv": (
        'name,email,notes\nAnn Lee,ann@example.com,"Met at Globex, twice"\n'
        "Pat O'Neil,pat@example.org,Globex (EU)\n"
    ),
    "customers.tsv": "name\temail\nAnn Lee\tann@example.com\nZoë\tpat@example.org\n",
    "account.json": json.dumps(
        {"owners": [{"name": "Zoë", "org": "Globex Corp."}], "Globex": {"password": KEYS[1]}},
        indent=2,
        ensure_ascii=False,
    )
    + "\n",
    "events.jsonl": '{"by": "Ann Lee"}\n{"by": "ann@example.com"}\n',
    "team.yaml": (
        "client: Globex\npeople:\n  - name: Ann Lee\n    email: ann@example.com  # ask Ann\n"
        "tags: [Globex, 'Ann Lee']\nnote: |\n  Ann said that Globex pays late.\n"
    ),
    "app.toml": (
        f'title = "Globex"\n[owner]\nname = "Ann Lee"\ntoken = "{KEY}"\n'
        '[clients.Globex]\npeople = [\n  "Ann", { name = "Zoë" },\n]\n'
    ),
    ".env": (
        f'GITHUB_TOKEN={KEY}\nDB_PASSWORD={KEYS[1]}\nexport SMTP_PASS="{KEYS[2]}"\n'
        f"OWNER=Ann Lee\nDATABASE_URL=postgres://app:{KEYS[3]}@db/app\n"
    ),
}
COMMIT = (
    "commit 565acc69cbc4cef8ac048990f14ee7720e00ad5d\nAuthor: Ann Lee <ann@example.com>\n"
    "Date:   Fri Jan 1 01:11:02 2027 +0000\n\n    Add Globex, as Zoë asked\n"
)
SOURCE = (
    '"""Ann Lee wrote this for Globex.\n\nAsk her about it.\n"""\n\n# Ann says so.\nlimit = 3\n'
)


def three_rules(*words, **of_words):
    settings = [
        RuleSettings(words=words or LISTED, **of_words),
        RuleSettings(preset="email"),
        RuleSettings(preset="secret"),
    ]
    return [rule.rule(lambda: b"k" * 32) for rule in settings]


def leaks_in(text):
    return [value for value in (*LISTED, *ADDRESSES, *KEYS) if value in text]


def outlined(text):
    """Shorten each stand-in to its label, and each note to a sign."""
    text = text.replace(NOTES["line"], "⊘").replace(NOTES["text"], "∘")
    return re.sub(rf"([A-Z]+){CODE}", r"‹\1›", text)


def as_read(printed, call, rules=None, api="anthropic-messages"):
    """What the model reads of a result. `call` is a shell command, or else a tool's arguments."""
    arguments = {"command": call} if isinstance(call, str) else call
    marked = json.dumps(tool_turn(api, "\0", arguments))
    before, after = marked.split('"\\u0000"')
    sent = scrub(before + json.dumps(printed) + after, rules or three_rules(), api=api)
    return json.JSONDecoder().raw_decode(sent, sent.rindex(before[-12:]) + 12)[0]


def numbered(text, first=1):
    return "\n".join(f"{n:6}\t{line}" for n, line in enumerate(text.split("\n"), first))
