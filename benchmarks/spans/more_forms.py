"""Build the kinds of message that corpus.py lacks, such as manuals, prompts and issue reports.

`manual_excerpts`, `foreign_prose` and `reports` take `fitting`, and give the fit and the
measurement different source files. `other_language` and `prompts` draw on the same files for both,
with different random seeds, so the same code or sentence can occur in both. The fit never uses the
`LEFT_OUT_LANGUAGES`, and only the fit uses `interleaved`.
"""

import html
import random
import re
import sysconfig
import textwrap
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from .corpus import (
    C_COMMENTS,
    HASH_COMMENTS,
    NPM,
    SYSTEM,
    Case,
    Text,
    build,
    compose,
    find_files,
    joined,
    labelled,
    some_lines,
    some_prose,
)

Source = Callable[[], str]

FITTED_LANGUAGES = ("java", "rust", "php", "toml", "conf")
LEFT_OUT_LANGUAGES = ("go", "ruby", "lua")
_UNFENCED = ("paste", "paste-tight", "bare")
_PATTERNS = {
    "go": ([f"{SYSTEM}/share/go-*/src/[a-n]*/*.go"], rf"{C_COMMENTS}|`[^`]*`"),
    "ruby": (
        [f"{SYSTEM}/lib/ruby/3*/**/*.rb"],
        rf"^=begin.*?^=end|<<[~-](\w+).*?^\s*\1|{HASH_COMMENTS}",
    ),
    "lua": ([f"{SYSTEM}/share/luajit*/**/*.lua"], r"--\[\[.*?\]\]|--[^\n]*|\"[^\"\n]*\""),
    "php": ([f"{SYSTEM}/lib/google-cloud-sdk/**/*.php"], C_COMMENTS),
    "toml": (
        [f"{SYSTEM}/lib/**/*.toml", f"{sysconfig.get_path('stdlib')}/**/*.toml"],
        HASH_COMMENTS,
    ),
    "conf": ([f"{SYSTEM}/share/**/*.conf", f"{SYSTEM}/lib/**/*.conf"], HASH_COMMENTS),
    "rust": ([f"{Path.home()}/.rustup/toolchains/stable*/**/html/src/**/*.rs.html"], C_COMMENTS),
    "java": ([], C_COMMENTS),
}


def _read(path: Path) -> str:
    text = path.read_text("utf-8", "replace")
    if path.suffix != ".html":
        return text
    listing = text.partition("<code>")[2].rpartition("</code>")[0]
    return html.unescape(re.sub(r"<a href=#\d+[^>]*>\d+</a>|<[^>]*>", "", listing))


@cache
def _sources(lang: str) -> list[Source]:
    if lang != "java":
        return [lambda path=path: _read(path) for path in find_files(_PATTERNS[lang][0])]
    archives = [path for path in Path(SYSTEM).glob("lib/jvm/*/lib/src.zip") if path.exists()]
    if not archives:
        return []
    jdk = zipfile.ZipFile(min(archives))
    names = [entry for entry in jdk.infolist() if 2_000 < entry.file_size < 40_000]
    return [lambda name=name: jdk.read(name).decode(errors="replace") for name in names]


def other_language(rng: random.Random, lang: str, count: int) -> Iterator[Case]:
    """Put unfenced code between prose.

    There is none if the system has no source in that language.
    """
    made = 0
    while made < count and _sources(lang):
        source = rng.choice(_sources(lang))()
        if source.strip() and (lines := some_lines(rng, source, _PATTERNS[lang][1], lang, False)):
            form = _UNFENCED[made % len(_UNFENCED)]
            yield Case.of(rng, *compose(rng, form, lang, "a", lines), form, lang)
            made += 1


def interleaved(rng: random.Random, count: int) -> Iterator[Case]:
    """Put a remark between each two pieces of code, as someone does who walks through a fault."""
    pastes = [case for case in build(rng.randrange(1_000), 8 * count) if case.form == "bare"]
    pastes = [case for case in pastes if case.lang not in LEFT_OUT_LANGUAGES]
    for _ in range(count):
        parts: list[Text | str] = []
        for paste in rng.sample(pastes, 3):
            gaps = rng.choices(["\n", "\n\n"], k=2)
            remark = rng.choice(
                [some_prose(rng), some_prose(rng), labelled(f"{_opening_words(rng)}:")]
            )
            parts += [gaps[0], remark, gaps[1], labelled(paste.text, "c")]
        yield Case.of(rng, *joined(*parts[1:]), "interleaved", "mixed")


def _opening_words(rng: random.Random) -> str:
    words = some_prose(rng, chat=0)[0].lstrip("- ").split()[: rng.randint(3, 9)]
    return " ".join(words).rstrip(",.;:")


def _is_for(name: str, fitting: bool) -> bool:
    return (zlib.crc32(name.encode()) % 3 != 0) == fitting


@cache
def _manuals(fitting: bool) -> list[list[Text]]:
    """Return real Markdown without its fences, as blocks that the fences labelled."""
    patterns = [
        f"{SYSTEM}/share/doc/**/*.md",
        f"{NPM}/**/*.md",
        f"{sysconfig.get_path('purelib')}/*/METADATA",
    ]
    manuals = []
    for path in find_files(patterns):
        text = _read(path).replace("\r", "").partition("\n\n")[2]
        if _is_for(f"{path.parent.name}/{path.name}", fitting) and "\n```" in text:
            blocks = []
            for index, part in enumerate(
                re.split(r"(?m)^```.*\n", re.sub(r"(?s)<!--.*?-->", "", text))
            ):
                if index % 2:
                    blocks += (
                        [labelled(part.strip("\n"), "c")] if 0 < len(part.strip()) < 1200 else []
                    )
                else:
                    plain = (p for p in re.split(r"\n\s*\n", part.strip()) if 0 < len(p) < 900)
                    blocks += [
                        labelled(p)
                        for p in plain
                        if not re.search(r"(?m)^( {4}|\t|\s*[<\[])|```", p)
                    ]
            manuals += [blocks] if any(mask.startswith("c") for _, mask in blocks) else []
    return manuals


def manual_excerpts(rng: random.Random, count: int, fitting: bool) -> Iterator[Case]:
    for _ in range(count if _manuals(fitting) else 0):
        blocks = rng.choice(_manuals(fitting))
        middle = rng.choice([i for i, (_, mask) in enumerate(blocks) if mask.startswith("c")])
        picked = blocks[max(middle - rng.randint(1, 3), 0) : middle + rng.randint(1, 4)]
        parts = [part for block in picked for part in (block, rng.choice(["\n\n", "\n\n", "\n"]))]
        yield Case.of(rng, *joined(*parts), "manual", "mixed")


@cache
def _translations(fitting: bool) -> list[str]:
    """Return whole sentences from the system's message catalogues, in some forty languages."""
    sentences = set()
    for path in find_files([f"{SYSTEM}/share/locale/*/LC_MESSAGES/[a-g]*.mo"]):
        if _is_for(path.name, fitting):
            strings = path.read_bytes().decode("utf-8", "replace").split("\0")
            whole = (" ".join(text.split()) for text in strings if not text.isascii())
            sentences |= {
                s for s in whole if re.fullmatch(r"[^\W\d_a-z][\w ,.'’，、。-]{30,300}[.?。]", s)
            }
    return sorted(sentences)


def foreign_prose(rng: random.Random, count: int, fitting: bool) -> Iterator[Case]:
    """The probe is a name put into each sentence, since most words here are not ASCII."""
    for _ in range(count if _translations(fitting) else 0):
        parts: list[Text | str] = []
        for sentence in rng.sample(_translations(fitting), rng.randint(1, 3)):
            words = sentence.split(" ")
            words.insert(rng.randrange(len(words)), "Name")
            parts += [labelled(" ".join(words)), rng.choice(["\n", "\n\n"])]
        yield Case.of(rng, *joined(*parts), "foreign", "prose")


def prompts(rng: random.Random, count: int) -> Iterator[Case]:
    """Put prose in the wrappings that prompts give it."""
    for _ in range(count):
        tag = rng.choice(
            ["task", "instructions", "context", "system-reminder", "user_query", "document"]
        )
        first, second, last = (some_prose(rng, 0.4) for _ in range(3))
        indented = textwrap.indent(
            f"You are the assistant for our team.\n{first[0]}\n\n{second[0]}", "    "
        )
        bullet = rng.choice(["- ", " - ", "* "])
        wrapped = rng.choice(
            [
                joined(f"<{tag}>\n", first, f"\n</{tag}>"),
                joined(first, f"\n<{tag}>\n", second, f"\n</{tag}>\n", last),
                joined(f"<{tag}>", first, f"</{tag}>\n\n", last),
                joined(first, '\n"""\n', second, '\n"""\n', last),
                joined("(", labelled(_opening_words(rng).lower()), ")"),
                joined(first, "\n---\n", second),
                joined(labelled(f"# {tag.title()}\n"), first, "\n", labelled(_facts(rng, bullet))),
                joined(first, "\n<env>\n", labelled(_facts(rng, "  ")), "\n</env>\n", second),
                joined("\n", labelled(indented), "\n    "),
            ]
        )
        yield Case.of(rng, *wrapped, "prompt", "prose")


def _facts(rng: random.Random, bullet: str) -> str:
    """Build the list in which an agent's system prompt describes its surroundings."""
    facts = (
        "Working directory: /srv/shop|Platform: linux|Owner: Dana Okafor|Shell: bash|Team: Billing"
    )
    facts += "|Today's date: 2026-03-01|Notes: see docs/setup.md|Is a repository: yes|Branch: main"
    return "\n".join(bullet + fact for fact in rng.sample(facts.split("|"), rng.randint(1, 4)))


def reports(rng: random.Random, fitting: bool) -> Iterator[Case]:
    """A model wrote these issue reports and everyday prompts, and labelled them line by line."""
    for path in sorted(
        Path(__file__).with_name("reports").glob("fit-*" if fitting else "held-out-*")
    ):
        for report in re.split(r"(?m)^=====\n", path.read_text("utf-8")):
            rows = report.strip("\n").split("\n")
            parts = [part for row in rows for part in (_report_line(row[2:], row[:1]), "\n")]
            yield Case.of(rng, *joined(*parts[:-1]), "report", "mixed")


def _report_line(text: str, label: str) -> Text:
    """A line of prose may name code, so there only its free-standing words are probed."""
    if label != "p":
        return labelled(text, label)
    tokens = re.split(r"(\s+)", text)
    free = re.compile(r"\W*[^\W\d_]+(?:['’-][^\W\d_]+)*[.,:;!?)\"'*]*")
    return joined(*(labelled(token) if free.fullmatch(token) else token for token in tokens))
