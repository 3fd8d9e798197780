"""Build code-and-prose messages, labelled by construction, from real text installed with the
system.

`build(seed, n)` is deterministic for one system image and Python version; absent sources are
skipped. Probes are a sparse sample of whole words, so swapping them for a marker leaves the
text recognisable. Structural keywords (`def`, `if`) and words inside URLs are never probes.
The fit and the measurement use different seeds but the same files, so a text can occur in both.
"""

import random
import re
import shutil
import sysconfig
import textwrap
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics
from typing import Literal, NamedTuple

# The kind code-comment covers comments and string literals.
Label = Literal["code", "code-comment", "prose"]
GROUPS = {
    "markup": "fence fence-tilde fence-nested fence-unclosed fence-list fence-quote fence-crlf"
    " fence-sloppy fence-in-tag indented inline",
    "tool": "cat-n num-arrow num-colon num-pipe grep diff file-tag trace",
    "unfenced": "paste paste-tight paste-crlf bare",
    "fragment": "one-line in-sentence",
    "prose": "prose chat",
}
FORMS = {form: group for group, forms in GROUPS.items() for form in forms.split()}


class Probe(NamedTuple):
    start: int
    end: int
    label: Label


@dataclass(frozen=True)
class Case:
    text: str
    form: str
    # This is the language of the code. It means nothing in the forms that are only prose.
    lang: str
    probes: tuple[Probe, ...]
    # Each line has a letter here: c for code, p for prose, or ? where nothing tells.
    line_labels: str

    @classmethod
    def of(cls, rng: random.Random, text: str, mask: str, form: str, lang: str) -> "Case":
        rows = (mask[slice(*row.span())] for row in re.finditer(r"(?m)^.*$", text))
        labels = "".join("c" if "p" not in row and row.strip() else "p" for row in rows)
        return cls(text, form, lang, pick_probes(rng, text, mask), labels)

    def marked(self, marker: str) -> "Case":
        """Return this case with `marker` for every probe word, and the offsets moved to suit."""
        text, done, probes = "", 0, []
        for start, end, label in self.probes:
            text, done = text + self.text[done:start] + marker, end
            probes.append(Probe(len(text) - len(marker), len(text), label))
        return replace(self, text=text + self.text[done:], probes=tuple(probes))


_LIB = sysconfig.get_path("stdlib")
# These are the install prefixes of npm and of the system's own packages.
NPM, SYSTEM = (
    str(Path(shutil.which(program) or "absent/bin/x").resolve().parent.parent)
    for program in ("npm", "perl")
)
_STR = r'"(?:\\.|[^"\\\n])*"' + r"|'(?:\\.|[^'\\\n])*'"
C_COMMENTS, HASH_COMMENTS = rf"/\*.*?\*/|//[^\n]*|{_STR}", rf"(?<![^\s;])#[^\n]*|{_STR}"
# Each language has a weight, its file patterns, and what counts as a comment or string.
_SOURCES = {
    "python": (
        5,
        [f"{_LIB}/*.py", f"{_LIB}/[a-r]*/*.py"],
        rf'""".*?"""|\'\'\'.*?\'\'\'|{HASH_COMMENTS}',
    ),
    "js": (5, [f"{NPM}/**/*.js"], rf"{C_COMMENTS}|`[^`]*`"),
    "c": (3, [f"{SYSTEM}/include/*.h", f"{SYSTEM}/include/[lox]*/*.h"], C_COMMENTS),
    "cpp": (2, [f"{SYSTEM}/include/c++/*/bits/*", f"{SYSTEM}/include/node/v8*.h"], C_COMMENTS),
    "perl": (
        2,
        [f"{SYSTEM}/share/perl/*/**/*.pm"],
        rf"^=[a-z].*?(?:^=cut|\Z)|^__END__.*|{HASH_COMMENTS}",
    ),
    "sh": (
        2,
        [f"{SYSTEM}/share/bash-completion/completions/*", f"{SYSTEM}/lib/git-core/*/*"],
        HASH_COMMENTS,
    ),
    "cmake": (
        1,
        [f"{SYSTEM}/share/cmake*/Modules/*.cmake"],
        rf"#\[(=*)\[.*?\]\1\]|{HASH_COMMENTS}",
    ),
    "tcl": (1, [f"{SYSTEM}/share/tcltk/**/*.tcl"], HASH_COMMENTS),
    "json": (1, [f"{NPM}/**/package.json"], r'(?<=: )"(?:\\.|[^"\\\n])*"'),
    "yaml": (
        1,
        [f"{SYSTEM}/lib/google-cloud-sdk/lib/surface/*/*/*.yaml"],
        rf"(?<=: )[^\n]*|{HASH_COMMENTS}",
    ),
    "ini": (1, [f"{SYSTEM}/lib/systemd/system/*.service"], HASH_COMMENTS),
    "sql": (1, [f"{SYSTEM}/share/postgresql/**/*.sql"], rf"/\*.*?\*/|--[^\n]*|{_STR}"),
    "lua": (1, [f"{SYSTEM}/share/luajit*/**/*.lua"], rf"--[^\n]*|{_STR}"),
    "css": (1, [f"{_LIB}/**/*.css", f"{SYSTEM}/share/[g-j]*/**/*.css"], C_COMMENTS),
    "xml": (1, [f"{SYSTEM}/share/maven-repo/**/*.pom"], rf"<!--.*?-->|(?<=>)[^<]+|{_STR}"),
}
_DOCS = [f"{SYSTEM}/share/common-licenses/*", f"{SYSTEM}/share/perl/*/**/*.pod", f"{NPM}/**/*.md"]
_KEYWORDS = frozenset(
    """and case class const def define elif else end endif esac except export for from function
    ifdef ifndef import include let local not package proc return set static struct sub then try
    typedef use var void while with""".split()
)
_CHAT = """Can you take a look at this?|Here is what Priya sent me:|why does this fail|Thanks!
|It worked yesterday; today it doesn't.|Ask Tom (he wrote it) before you change anything.|any ideas
|Please fix the bug (see below):|I tried twice; no luck; please advise.|## Steps to reproduce
|# Notes from the call with Dana|- keep the tests green\\- tell Miguel when it ships|cheers, Sam
|1. Read the file\\2. Explain it to Olga\\3. Suggest a fix|* first the parser\\* then the docs
|Docs are at https://example.com/guide?page=2 if you need them.|Best regards,\\Anna Berg\\Acme Ltd
|Write to maria.lopez@example.com or call +1 (555) 010-2233.|Note: this only happens on Windows.
|Name: John Carter\\Email: john@example.org\\Phone: 555-0142|Hi team,|ok continue|TODO: ask Wei
|> Ravi wrote: we should return early if the list is empty|**Important:** don't tell Greg yet :)
|if that fails, try again and let Noor know|for now, import the old data from Lena's laptop
|The invoice is $1,200 (about 15% more than Omar quoted).|Meeting moved to 10:30 - Kim can't come.
|- [ ] email Farah\\- [x] book the room|Expected: no error\\Actual: it crashes|hmm... still broken
|Alice said "ship it"; Bob said "wait".|Plan A -> ask Ines; plan B -> do it ourselves.|Same here.
|Our customer (Globex, Inc.) runs it on iOS and macOS.|cc @jordan, see issue #482|What's wrong?
|I think getUser is slow, but Hana blames the cache_size setting.|12 Elm Street\\Springfield, IL
|Gracias, Lucía. ¿Puedes revisar esto mañana?|Der Fehler tritt nur bei Herrn Vogel auf."""
_SENTENCES = [line.strip().replace("\\", "\n") for line in _CHAT.split("|")]
_AROUND = [("I think ", " is where it goes wrong."), ("Why does ", " never run for Nadia?")]
_AROUND += [("Tell Marco to remove ", " and try again."), ("The line that Eve added is ", "")]
_NOT_PROSE = re.compile(r"[`{}\[\]<>=_$@#|\\*~^%]|\w\(|::|--\w|\w\.\w\w|[a-z][A-Z]|\s[-./]\w|\w/")
_WORD = re.compile(r"https?://\S+|(?<![\w\\])[A-Za-z]{3,}(?!\w)")
_LABELS: dict[str, Label] = {"c": "code", "m": "code-comment", "p": "prose"}
# A text comes with a mask of equal length, each place of which is c, m, p or a space.
Text = tuple[str, str]


def labelled(text: str, kind: str = "p") -> Text:
    return text, kind * len(text)


def joined(*parts: Text | str) -> Text:
    pairs = [labelled(part, " ") if isinstance(part, str) else part for part in parts]
    return "".join(text for text, _ in pairs), "".join(mask for _, mask in pairs)


def find_files(patterns: list[str]) -> list[Path]:
    # Unlike glob.glob, Path.glob does not follow a loop of links for ever.
    found = {p.resolve() for pattern in patterns for p in Path("/").glob(pattern.lstrip("/"))}
    return sorted(p for p in found if p.is_file() and 300 < p.stat().st_size < 150_000)


@cache
def _code_files() -> dict[str, list[Path]]:
    return {lang: files for lang, spec in _SOURCES.items() if (files := find_files(spec[1]))}


@cache
def _paragraphs() -> list[str]:
    docs = [path.read_text("utf-8", "replace") for path in find_files(_DOCS)]
    # pydoc quotes its code.
    docs += [re.sub('"', "`", topic) for topic in topics.values()]
    found = set()
    for doc in docs:
        for block in re.split(r"\n\s*\n", re.sub(r"(?s)```.*?```", "", doc)):
            text = " ".join(block.split())
            plain = not _NOT_PROSE.search(text) and not re.search(r"(?m)^( {7}|\t)", block)
            if plain and text.count(" ") >= 7 and re.fullmatch(r"[A-Z0-9(].{30,900}[.:;?]", text):
                found.add(text)
    return sorted(found)


def some_prose(rng: random.Random, chat: float = 0.5) -> Text:
    if rng.random() < chat:
        return labelled(rng.choice(_SENTENCES))
    text, width = rng.choice(_paragraphs()), rng.choice([60, 72, 80, 9999, 9999, 9999])
    # An indent of under four spaces does not make a code block.
    lead = rng.choice(["", "", "", "", "", "  ", "- "])
    rows = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return labelled(lead + ("\n" + " " * len(lead)).join(rows))


def _snippet(rng: random.Random, lang: str, single: bool) -> tuple[str, list[Text]] | None:
    path = rng.choice(_code_files()[lang])
    lines = some_lines(rng, path.read_text("utf-8", "replace"), _SOURCES[lang][2], lang, single)
    return (path.name, lines) if lines else None


def some_lines(
    rng: random.Random, source: str, comments: str, lang: str, single: bool
) -> list[Text] | None:
    """Pick lines that neither start nor stop inside a multi-line comment."""
    mask = ["c"] * len(source)
    for match in re.finditer(comments, source, re.DOTALL | re.MULTILINE):
        mask[match.start() : match.end()] = "m" * len(match[0])
    rows = [row.span() for row in re.finditer(r"[^\n]*\S[^\n]*", source)]
    for _ in range(8):
        picked = rows[rng.randrange(len(rows)) :][: 1 if single else rng.choice([2, 3, 5, 9, 30])]
        a, b = picked[0][0], picked[-1][1]
        text, kinds = source[a:b], "".join(mask[a:b])
        cut = lang != "xml" and "m" in mask[max(a - 1, 0) : a] + mask[b : b + 1]
        cut |= lang == "yaml" and not re.match(r"[ -]*\w+:", text)
        real = any(kinds[word.start()] == "c" for word in _WORD.finditer(text))
        odd = re.search(r"```|~~~|[^\n]{200}|[\0-\b\v-\x1f\ufffd]", text)
        whole = re.fullmatch(r"\s*[A-Za-z$][^`#]{6,70}[;)]", text) and "m" not in kinds[-1]
        if real and not cut and not odd and (whole if single else len(picked) > 1):
            spans = [row.span() for row in re.finditer(r"(?m)^.*$", text)]
            if single:
                spans = [(len(text) - len(text.lstrip()), len(text))]
            return [(text[i:j], kinds[i:j]) for i, j in spans]
    return None


def compose(rng: random.Random, form: str, lang: str, name: str, lines: list[Text]) -> Text:
    first, before, after = rng.choice([1, 8, 97, 1204]), some_prose(rng), some_prose(rng)

    def body(prefix: str = "", step: int = 1) -> Text:
        rows = (joined(prefix.format(first + i * step), row, "\n") for i, row in enumerate(lines))
        text, mask = joined(*rows)
        return text[:-1], mask[:-1]

    if form in ("prose", "chat"):
        parts = [some_prose(rng, form == "chat") for _ in range(3)]
        return joined(parts[0], rng.choice(["\n", "\n\n"]), parts[1], "\n\n", parts[2])
    if form in ("inline", "in-sentence"):
        left, right = rng.choice(_AROUND)
        tick = rng.choice(["`", "`", "``"]) if form == "inline" else ""
        line = labelled("if (x) continue;", "c") if rng.random() < 0.05 else lines[0]
        return joined(before, "\n\n", labelled(left), tick, line, tick, labelled(right))
    if form == "bare":
        return body()
    info, gap = rng.choice(["", lang]), rng.choice(["\n", "\n\n"])
    fence = joined(f"```{info}\n", body(), "\n```")
    if form == "fence-unclosed":
        return joined(before, f"{gap}```{info}\n", body())
    # This is not CommonMark, but people type it.
    if form == "fence-sloppy":
        return joined(labelled("Look at this: "), f"```{info}\n", body(), f"```{gap}", after)
    # CommonMark reads this as one HTML block.
    if form == "fence-in-tag":
        return joined("<task>\n", before, "\n", fence, "\n", after, "\n</task>")
    signs = [rng.choice("  +-") for _ in lines]
    hunk = f"@@ -{first},{sum(s != '+' for s in signs)} +{first},{sum(s != '-' for s in signs)} @@"
    changes = (joined("\n", sign, row) for sign, row in zip(signs, lines, strict=True))
    func, error = (
        labelled(rng.choice(["load", "parse", "handle"]), "c"),
        labelled("no such user", "m"),
    )
    py = joined(f'  File "/app/{name}", line {first}, in ', func, "\n    ", lines[0], "\n")
    at = joined(rng.choice(["\n    at Object.", "\n\tat com.acme."]), func, f"({name}:{first})")
    trace = joined("Traceback (most recent call last):\n", py, py, "KeyError: ", error)
    tag = rng.choice(["file", "file_content", "document", "code"])
    block = {
        "fence": fence,
        "fence-crlf": fence,
        "fence-tilde": joined(f"~~~{info}\n", body(), "\n~~~"),
        "fence-nested": joined("````markdown\n", fence, "\n````"),
        "fence-list": joined("1. ", labelled("Open this"), "\n   ```\n", body("   "), "\n   ```"),
        "fence-quote": joined(f"> ```{info}\n", body("> "), "\n> ```"),
        "indented": joined(labelled("Like this:"), "\n\n", body("    ")),
        "cat-n": body("{:6}\t"),
        "num-arrow": body("{:6}→"),
        "num-colon": body("{}: "),
        "num-pipe": body("{:4} | "),
        "grep": body(rng.choice([f"src/{name}:{{}}:", "{}:"]), step=7),
        "diff": joined(f"--- a/{name}\n+++ b/{name}\n{hunk}", *changes),
        "file-tag": joined(f'<{tag} path="src/{name}">\n', body(), f"\n</{tag}>"),
        "trace": rng.choice([trace, joined("TypeError: ", error, at, at, at)]),
    }.get(form, body())
    gap = {"paste": "\n\n", "paste-tight": "\n"}.get(form, gap)
    return joined(before, gap, block, "\n\n" if form == "indented" else gap, after)


def pick_probes(rng: random.Random, text: str, mask: str) -> tuple[Probe, ...]:
    words, probes = [w for w in _WORD.finditer(text) if w[0].isalpha()], []
    for kind, label in _LABELS.items():
        pool = [w for w in words if set(mask[w.start() : w.end()]) == {kind}]
        pool = [w for w in pool if kind != "c" or w[0].lower() not in _KEYWORDS]
        probes += [Probe(*w.span(), label) for w in rng.sample(pool, min(6, -(-len(pool) // 8)))]
    return tuple(sorted(probes))


def build(seed: int, n: int) -> list[Case]:
    """Build `n` cases, cycling through FORMS. A longer run extends a shorter one."""
    rng, langs, cases = random.Random(seed), list(_code_files()), list[Case]()
    while len(cases) < n:
        form = list(FORMS)[len(cases) % len(FORMS)]
        (lang,) = rng.choices(langs, [_SOURCES[lang][0] for lang in langs])
        if found := _snippet(rng, lang, FORMS[form] == "fragment" or form in ("inline", "trace")):
            text, mask = compose(rng, form, lang, *found)
            if form.endswith("crlf"):
                mask = "".join(k * (1 + (c == "\n")) for c, k in zip(text, mask, strict=True))
                text = text.replace("\n", "\r\n")
            cases.append(Case.of(rng, text, mask, form, lang))
    return cases
