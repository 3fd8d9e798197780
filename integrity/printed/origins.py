"""Say what kind of text a tool's result is, from the files and commands that its call names."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from fnmatch import translate
from functools import cache, lru_cache
from typing import NamedTuple

from pygments.lexers import get_all_lexers

from ..dialects.endpoint import Endpoint
from ..dialects.transcript import Document, OpenCalls, Part, Speaker, Text, ToolCall, ToolResult
from ..jsontext.node import ABSENT, Node, Path
from ..jsontext.pieces import Run
from ..jsontext.values import parse_if_json


class Kind(Enum):
    SOURCE = auto()
    DOCUMENT = auto()
    TABLE = auto()
    JSON = auto()
    YAML = auto()

    SETTINGS = auto()
    """TOML, INI and `.env` all give a name, an equals sign and a value."""

    RECORDS = auto()
    """Lines about people and events: commits, a log, a list of authors."""

    UNKNOWN = auto()
    """It is a program's output, or a file whose name says nothing."""


DATA = frozenset({Kind.TABLE, Kind.JSON, Kind.YAML, Kind.SETTINGS, Kind.RECORDS})


class Origin(NamedTuple):
    kinds: frozenset[Kind] = frozenset({Kind.UNKNOWN})

    is_one_file: bool = False
    """Nothing in it can be the heading of another file."""

    is_from_the_top: bool = True
    """A table's first line may be its header. That of a search's hits is a row."""


NO_ORIGIN = Origin()

_ENDINGS = {
    Kind.TABLE: "csv tsv psv tab",
    Kind.JSON: "json jsonl ndjson jsonc json5 geojson har",
    Kind.YAML: "yaml yml",
    Kind.SETTINGS: "toml env ini cfg properties npmrc pypirc gitconfig",
    Kind.RECORDS: "log mailmap",
    Kind.DOCUMENT: "md markdown mdc rst adoc org eml",
    Kind.SOURCE: "ipynb mdx astro svelte mts cts m4 am ac prisma",
    Kind.UNKNOWN: "txt out diff patch",
}
_BY_ENDING = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings.split()}
_COPY = re.compile(r"\.(bak|old|orig|example|sample|dist|template|gz|xz|bz2)$|~$", re.IGNORECASE)

_NAMES_A_FILE = re.compile(r"(path|file|filename|glob|include|uri|url)s?$", re.IGNORECASE)
_NAMES_A_COMMAND = re.compile(r"(command|cmd)s?$", re.IGNORECASE)
_NAMES_A_PART = re.compile(r"pattern|query|regex|offset|start|range", re.IGNORECASE)
_RUNS_ITS_FILE = re.compile(r"run|exec", re.IGNORECASE)

_PRINT_FROM_THE_TOP = frozenset(
    "cat zcat head nl bat less more type get-content cut column tr fold csvlook csvcut".split()
)
_TAKE_A_SCRIPT = frozenset("grep egrep fgrep zgrep rg ag ack sed awk gawk jq yq".split())
_READERS = _PRINT_FROM_THE_TOP | _TAKE_A_SCRIPT | set("tail tac sort uniq shuf diff paste".split())
_PRINT_NO_FILE = frozenset(
    "cd pushd popd echo printf export set true test [ mkdir touch rm cp mv wc sleep done fi".split()
)
_ONLY_LEAD_IN = re.compile(r"sudo|time|command|xargs|do|then|else|[{!]|\w+=.*", re.DOTALL)
_DATABASES = frozenset({"duckdb", "mariadb", "mysql", "psql", "sqlite3"})
_PRINTS_RAW = re.compile(r"-[a-z]*[rj][a-z]*|--raw-output")
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "pwsh", "powershell"})
_TAKES_A_VALUE = re.compile(r"-[ABCdkmt]|--(exclude(-dir)?|type|max-count|context)")
_HERE_DOCUMENT = re.compile(r"<<-? ?\\?(['\"]?)(\w+)\1([^\n]*)\n(?s:.*?)(?:^[ \t]*\2$|\Z)", re.M)
_OPERATORS = "();<>|&\n"
_LONGEST_COMMAND = 4_000

# Claude Code attaches a file as if it had called a tool, and tells of both in prose.
_TOLD_CALL = re.compile(r"^Called the (\w+) tool with the following input: (\{.*\})$", re.MULTILINE)
_TOLD_RESULT = "Result of calling the "
_TOLD = "told in prose"


@lru_cache(maxsize=4096)
def kind_of_file(path: str) -> Kind:
    name = _COPY.sub("", re.split(r"[/\\]", path[-200:])[-1])
    ending = name.rpartition(".")[2].lower() if "." in name else ""
    source_endings, source_names = _source_files()
    if ending in _BY_ENDING and name != "CMakeLists.txt":
        return _BY_ENDING[ending]
    if ending in source_endings:
        return Kind.SOURCE
    if name in ("AUTHORS", "CODEOWNERS", "CONTRIBUTORS", "MAINTAINERS"):
        return Kind.RECORDS
    if name.startswith(".env.") or name == ".env*":
        return Kind.SETTINGS
    return Kind.SOURCE if source_names.match(name) else Kind.UNKNOWN


def stated_kind(path: str) -> Kind | None:
    """Return None if this may be no file's name. `.txt` names a file, which may hold anything."""
    kind = kind_of_file(path)
    return None if kind is Kind.UNKNOWN and not path.endswith(".txt") else kind


@cache
def _source_files() -> tuple[frozenset[str], re.Pattern[str]]:
    """Pygments knows the names of every language's files."""
    globs = {glob for _, _, globs, _ in get_all_lexers(plugins=False) for glob in globs}
    plain = {glob for glob in globs if re.fullmatch(r"\*\.[\w+]+", glob)}
    # A manual page's ending is a digit, and so is that of a version or a rotated log.
    names = sorted(translate(glob) for glob in globs - plain if "[1-9]" not in glob)
    return frozenset(glob[2:].lower() for glob in plain), re.compile("|".join(names))


def origin_of_file(path: str) -> Origin:
    kind = kind_of_file(path)
    return Origin(frozenset({kind}), is_one_file=kind is not Kind.UNKNOWN)


def origin_of_call(call: ToolCall) -> Origin:
    return origin_of_arguments(call.name.text, *call.inputs())


def origin_of_arguments(tool: str, *holders: Node) -> Origin:
    files, commands, is_a_part = list[Kind](), list[list[str]](), False
    for name, member in (pair for holder in holders for pair in holder.members().items()):
        texts = [string.text for string in member.strings()]
        if _NAMES_A_COMMAND.search(name):
            is_one_command = isinstance(member.value, list) and not name.endswith("s")
            commands += [texts] if is_one_command else [c for t in texts for c in _commands(t)]
        elif _NAMES_A_FILE.search(name) and not _RUNS_ITS_FILE.search(tool):
            files += map(_kind_of_argument, texts)
        is_a_part |= bool(_NAMES_A_PART.search(name)) and member.value not in (None, 0, 1)
    if set(files) - {Kind.UNKNOWN}:
        return _origin(files, not is_a_part)
    printed = [one for words in commands for one in _printed_by(words)]
    return _origin([kind for kind, _ in printed if kind], all(top for _, top in printed))


def _origin(kinds: Sequence[Kind], is_from_the_top: bool) -> Origin:
    is_one_file = len(kinds) == 1 and kinds[0] not in (Kind.UNKNOWN, Kind.RECORDS)
    return Origin(frozenset(kinds or [Kind.UNKNOWN]), is_one_file, is_from_the_top)


def _kind_of_argument(text: str) -> Kind:
    """A page that is fetched comes as its text, whatever language its address ends in."""
    kind = kind_of_file(text)
    is_a_page = text.startswith("http") and "://" in text and not text.startswith("https://raw.")
    return Kind.UNKNOWN if is_a_page and kind is Kind.SOURCE else kind


def _commands(script: str) -> list[list[str]]:
    """Return the words of each simple command whose output is shown."""
    script = _HERE_DOCUMENT.sub(r"\3", script).replace("\\\n", " ")
    lexer = shlex.shlex(script[:_LONGEST_COMMAND], posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    commands, words, is_shown = list[list[str]](), list[str](), True
    try:
        for word in lexer:
            if not word or word.strip(_OPERATORS):
                words.append(word)
            elif ">" in word:
                is_of_errors = words[-1:] == ["2"]
                words = words[:-1] if is_of_errors else words
                is_shown &= is_of_errors or "&" in word
                lexer.get_token()
            elif "<" not in word:
                commands += [words] if is_shown else []
                words, is_shown = [], True
    except ValueError:  # A quotation is left open.
        return [*commands, words, ["?"]]
    return [*commands, words] if is_shown else commands


def _printed_by(words: Sequence[str]) -> Iterator[tuple[Kind | None, bool]]:
    """Yield the kind of each thing that a command prints, and whether it starts at the top."""
    while words and _ONLY_LEAD_IN.fullmatch(words[0]):
        words = words[1:]
    if not words or words[0].startswith("#"):
        return
    program, rest = words[0].rpartition("/")[2].lower(), words[1:]
    if program in _SHELLS and len(rest) > 1 and rest[-2].startswith("-"):
        yield from (one for inner in _commands(rest[-1]) for one in _printed_by(inner))
    elif program == "git":
        yield from ((kind, "grep" not in rest) for kind in _printed_by_git(rest))
    elif program in ("env", "printenv") and not rest:
        yield Kind.SETTINGS, True
    elif program in _DATABASES:
        yield from ((kind, True) for kind in (Kind.TABLE, Kind.JSON, Kind.SETTINGS))
    elif program in ("jq", "yq") and any(map(_PRINTS_RAW.fullmatch, rest)):
        yield Kind.UNKNOWN, False  # A string that is printed bare may hold anything.
    elif program == "sed" and any(word.startswith("-i") for word in rest):
        return
    elif program in _READERS:
        is_top = program in _PRINT_FROM_THE_TOP or any(word.startswith("1,") for word in rest)
        yield from ((kind, is_top) for kind in (None, *_files_read(program, rest)))
    elif program not in _PRINT_NO_FILE:
        # `find` and `for` hand such files to a reader, while a script that is run is not shown.
        yield from ((kind, True) for kind in (Kind.UNKNOWN, *_known(w for w in rest if "*" in w)))


def _files_read(program: str, words: Sequence[str]) -> Iterator[Kind]:
    needs_script = program in _TAKE_A_SCRIPT
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("--include="):
            yield kind_of_file(word)
        elif word.startswith(("-", "!")) or _TAKES_A_VALUE.fullmatch(before):
            continue
        elif before in ("-g", "--glob", "--include"):
            yield kind_of_file(word)
        elif before == "-e" or needs_script:
            needs_script = False
        elif not word.lstrip("+").isdigit() and len(word) > 1:
            yield kind_of_file(word)
            # A pattern stands for several files, and `head` puts a heading over each.
            yield from [kind_of_file(word)] * ("*" in word)
        elif word == ".":
            yield Kind.UNKNOWN


def _printed_by_git(words: Sequence[str]) -> list[Kind]:
    if "show" in words and (shown := _known(w.partition(":")[2] for w in words if w[:1] != "-")):
        return shown
    if "blame" in words:
        return [Kind.RECORDS, *(_known(words) or [Kind.SOURCE])]
    if "grep" in words:
        return [Kind.UNKNOWN, *_known(words[words.index("grep") + 2 :])]
    if "config" in words:
        return [Kind.SETTINGS]
    lists_commits = not {"log", "shortlog", "show", "reflog"}.isdisjoint(words)
    return [Kind.RECORDS if lists_commits else Kind.UNKNOWN]


def _known(paths: Iterable[str]) -> list[Kind]:
    return [kind for path in paths if (kind := kind_of_file(path)) is not Kind.UNKNOWN]


class _CallWithOrigin(ToolCall, frozen=True):
    origin: Origin = NO_ORIGIN


@dataclass(eq=False)
class Traffic:
    """The calls, results and files of one piece, without their contents. Paths start from it."""

    parts: list[Part] = field(default_factory=list)
    files: dict[Path, Origin] = field(default_factory=dict)
    call_ids: set[str] = field(default_factory=set)

    earlier_ids: set[str] = field(default_factory=set)
    """Its results answer these calls of earlier pieces. An id may be empty."""

    def add_call(self, call_id: str, name: Node, origin: Origin) -> None:
        self.parts.append(_CallWithOrigin(ABSENT, call_id, name, ABSENT, origin=origin))
        self.call_ids.add(call_id)

    def add_result(self, call_id: str, name: Node, place: Path) -> None:
        self.parts.append(ToolResult(Node(None, place), call_id, (), name=name))
        self.earlier_ids |= {call_id} - self.call_ids


def traffic_in(endpoint: Endpoint, body: bytes, run: Run, index: int) -> Traffic:
    traffic = Traffic()
    for _, part in endpoint.read_piece(body, run, index).parts():
        place = part.node.path[len(run.path_of(index)) :]
        if isinstance(part, ToolCall):
            traffic.add_call(part.id, part.name, origin_of_call(part))
        elif isinstance(part, ToolResult):
            traffic.add_result(part.call_id, part.name, place)
        elif isinstance(part, Text | Document) and part.file:
            traffic.files[place] = origin_of_file(part.file)
        elif isinstance(part, Text):
            for tool, arguments in _TOLD_CALL.findall(part.node.text):
                # The user's turn goes on between these, so they were not made together.
                traffic.parts.append(Part(ABSENT))
                origin = origin_of_arguments(tool, Node(parse_if_json(arguments)))
                traffic.add_call(_TOLD, ABSENT, origin)
            if _TOLD_RESULT in part.node.text:
                traffic.add_result(_TOLD, ABSENT, place)
    return traffic


def origins_in(
    own: Traffic, before: Iterable[Traffic], remembered: Callable[[str], Origin | None]
) -> dict[Path, Origin]:
    """`before` gives the earlier pieces, nearest first. Only those back to the calls are read."""
    pieces, wanted, earlier = [own], own.earlier_ids, iter(before)
    while wanted and (piece := next(earlier, None)):
        pieces.append(piece)
        if piece.call_ids:
            wanted = set() if "" in piece.call_ids else wanted - piece.call_ids - {""}
    answered = _answered_in(*pieces)
    return own.files | {at: its or remembered(call) or NO_ORIGIN for at, call, its in answered}


@lru_cache(maxsize=4096)
def _answered_in(own: Traffic, *earlier: Traffic) -> list[tuple[Path, str, Origin | None]]:
    calls, met, answered = OpenCalls(), list[_CallWithOrigin](), []
    for piece in (*reversed(earlier), own):
        for part in piece.parts:
            call = calls.meet(Speaker.USER, part)
            if isinstance(part, _CallWithOrigin):
                met.append(part)
            elif isinstance(part, ToolResult) and piece is own:
                known = call.origin if isinstance(call, _CallWithOrigin) else None
                answered.append((part.node.path, part.call_id, known or _of_any(met, part.call_id)))
    return answered


def _of_any(calls: Sequence[_CallWithOrigin], call_id: str) -> Origin | None:
    """A second result, or one that names no call, may print whatever any fitting call would."""
    origins = {call.origin for call in calls if call_id in ("", call.id)}
    if len(origins) < 2:
        return next(iter(origins), None)
    return Origin(frozenset(kind for one in origins for kind in one.kinds), is_from_the_top=False)


def origin_at(origins: Mapping[Path, Origin], place: Path) -> Origin:
    holders = (place[:size] for size in range(len(place), -1, -1))
    return next((origins[holder] for holder in holders if holder in origins), NO_ORIGIN)
