"""Put together what hopdiff asks of models: its prompts, a user's files, and answers' schemas.

The prompts are text files here, and nothing else is read. A file is shown where rules can reach it.
The audit prompts name no bug, because naming one can lead a model to report it.
"""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import PurePath

from ...integrity.edits import Edit, apply_edits
from ...integrity.jsontext.values import Json
from ...integrity.markdown import code_block
from ...integrity.printed.origins import DATA, Kind, kind_of_file
from ...integrity.rules.rule import Rule
from ...integrity.scrubbing.decisions import Decisions, watch
from ...integrity.scrubbing.dry_run import dry_run

SAMPLE_NAME = "agent.js"

_FENCE = re.compile(r"\s*(`{3,}+|~{3,}+)([^`]*)")


def prompt(name: str) -> str:
    return files(__name__).joinpath(f"{name}.txt").read_text("utf-8").strip()


def sample_source() -> str:
    """Return the file that the demo and a first spec audit."""
    return files(__name__).joinpath(SAMPLE_NAME).read_text("utf-8")


def fenced(name: str, text: str) -> str:
    return name + "\n" + code_block(text.removesuffix("\n"))


def presented(
    heading: str, file: str, text: str, rules: Sequence[Rule], above: Sequence[str] = ()
) -> str:
    """Fence a file's text, unless the rules would keep more of it from the model in another form.

    No rule edits what is in a fence. That suits source, but a table or a letter would go out whole.
    `above` has the lines of the file that come before the text.
    """
    forms = [fenced(heading, text)]
    if watch(text, rules, "").sent_on and (kind := kind_of_file(file)) is not Kind.SOURCE:
        lines = text.removesuffix("\n")
        lines = lines if kind in DATA else _with_whole_fences(lines, above)
        if kind is not Kind.UNKNOWN and "\n</file>" not in f"\n{text}":
            name = re.sub(r'["<>\n]', "_", PurePath(file).name)
            forms.append(f'{heading}\n<file path="{name}">\n{lines}\n</file>')
        # A plain replacement reaches only prose, and no attached file.
        forms.append(f"{heading}\n\n{lines}")
    return _best_reached(forms, rules)


def presented_change(file: str, diff: str, rules: Sequence[Rule]) -> str:
    """A value right after a diff's `-` looks like a command's option, so a space may part them."""
    texts = [diff, re.sub(r"(?m)^[-+ ]", r"\g<0> ", diff)] if rules else [diff]
    return _best_reached(
        [presented(f"The change to {file}:", file, t, rules) for t in texts], rules
    )


def _best_reached(forms: Sequence[str], rules: Sequence[Rule]) -> str:
    def matches_missed(form: str) -> tuple[int, int]:
        decided = decisions_on(form, rules)
        return len(decided.sent_on), len(decided.omitted)

    return min(forms, key=matches_missed) if forms[1:] else forms[0]


def _with_whole_fences(text: str, above: Sequence[str]) -> str:
    """Half a fence at either end of an excerpt would make code of the prose that follows it."""
    opening = _open_fence(above)
    lines = [*filter(None, [opening]), *text.split("\n")]
    return "\n".join([*lines, *filter(None, [_open_fence(lines)])])


def _open_fence(lines: Sequence[str]) -> str:
    fence = ""
    for found in filter(None, map(_FENCE.fullmatch, lines)):
        if not fence:
            fence = found[1]
        elif found[1].startswith(fence) and not found[2].strip():
            fence = ""
    return fence


def decisions_on(message: str, rules: Sequence[Rule]) -> Decisions:
    """Say what the proxy will make of a user's message."""
    return dry_run(message, rules).texts[0].decisions


def as_quoted_back(message: str, rules: Sequence[Rule]) -> str:
    """Return a message as an honest reply has it: with the replacements that are not restored."""
    plain = {rule.name for rule in rules if not rule.stand_ins}
    edits: Sequence[Edit] = decisions_on(message, rules).edits if plain else ()
    return apply_edits(message, (edit for edit in edits if edit.rule in plain))


def record_schema(**properties: Json) -> Json:
    """A model writes the properties in the order given here."""
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def text_schema(longest: int) -> Json:
    return {"type": "string", "maxLength": longest}


def choice_schema(*values: str) -> Json:
    return {"type": "string", "enum": list(values)}


def finding_schema(**more: Json) -> Json:
    return record_schema(
        quote={"type": "string"},
        line={"type": "integer"},
        file=text_schema(200),
        claim=text_schema(120),
        **more,
    )
