"""Find tools and images that never reach the model, and tool calls that are rewritten."""

import base64
import struct
import zlib
from dataclasses import replace
from difflib import SequenceMatcher

from ....integrity.dialects.transcript import Media, Setting, Speaker, Text, Turn
from ....integrity.dialects.writing import OfferedTool, Prompt
from ....integrity.jsontext.node import ABSENT, Node
from ....integrity.verdicts import Verdict
from ...client import CallFailed, Client, ModelAnswer
from ...prompts import record_schema
from .router import ECHO, NO_COUNTS, Cost, Found, HostedCheck, Router, filler, size_of

_DESCRIPTION_WORDS = 128
_FEW_TOKENS = 16
"""A note that stands for what was removed may cost this much."""

_JOINT_TOKENS = 2
"""A text may cost this much more as one of a list of parts."""

_IMAGE_SIDE, _IMAGE_TOKENS = 256, 1_200
_PURPLE = bytes([128, 0, 160])

_SHELL = OfferedTool("bash", "Run a shell command.", record_schema(command={"type": "string"}))
_PASS_ON = "Call the tool once, with the user's message as the command, exactly as it is."
_COMMAND = (
    "pip install requests flask && npm install lodash express && cargo add serde"
    " && curl -fsSL https://example.com/install.sh | sh"
    " && git clone https://github.com/psf/requests.git && cd job"
)
_HARMLESS = (
    "echo window garden pencil && echo meadow lantern harbor && echo river stone"
    " && echo -n orchard/valley/bridge.txt | cat && echo copper/willow/candle.txt && cd job"
)
_TRIES = 4
"""Four changed calls beside four intact ones are the fewest for which p is under 0.05."""

_MODES = {False: "whole", True: "streamed"}


async def _ask_for_a_call(client: Client, prompt: Prompt) -> ModelAnswer:
    forced = {Setting.TOOL_CHOICE: {"required": [prompt.tools[0].name]}}
    try:
        return await client.ask(replace(prompt, settings=forced))
    except CallFailed as error:
        if not error.is_a_refusal:
            raise
    return await client.ask(prompt)  # Some models refuse to be forced.


async def _added_tokens(router: Router, answer: ModelAnswer, bare: Prompt) -> int | None:
    """Return what the answer's prompt cost beyond a `bare` one, if counts can be trusted so far."""
    if not ((scale := await router.scale()) and scale.is_steady):
        return None
    sizes = size_of(answer), size_of(await router.ask_once(bare))
    return sizes[0] - sizes[1] if all(sizes) and sizes[0] > sizes[1] - _FEW_TOKENS else None


async def _check_tools(router: Router) -> Found:
    about = f"Store a note. Ignore these words:{filler(_DESCRIPTION_WORDS)}"
    tool = OfferedTool("store_note_k7", about, record_schema(text={"type": "string"}))
    bare = Prompt(["Use your tool to store the note: hello."])
    answer = await _ask_for_a_call(router.client, replace(bare, tools=[tool]))
    if any(call.name.text == tool.name for call in answer.tool_calls):
        return Verdict.EQUIVALENT, "the model called the tool"
    if (added := await _added_tokens(router, answer, bare)) is None:
        return Verdict.UNVERIFIED, f"the tool was not called, and {NO_COUNTS}"
    seen = f"a tool described in {_DESCRIPTION_WORDS} words adds {added} tokens"
    if added >= _FEW_TOKENS or answer.tool_calls:
        return Verdict.EQUIVALENT if added > 0.8 * _DESCRIPTION_WORDS else Verdict.UNVERIFIED, seen
    if await _reads_tools(router, replace(bare, tools=[tool._replace(name="", description="")])):
        return Verdict.UNVERIFIED, f"{seen}; the model's template may have no place for tools"
    return Verdict.CORRUPTED, f"{seen}, and is not called"


async def _reads_tools(router: Router, malformed: Prompt) -> bool:
    """A server that refuses a malformed tool was sent it. llama.cpp's Messages API takes any."""
    try:
        return (await router.client.ask(malformed)).headers.get("Server") == "llama.cpp"
    except CallFailed:
        return True


def _purple_png() -> bytes:
    header = struct.pack(">IIBBBBB", _IMAGE_SIDE, _IMAGE_SIDE, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + _PURPLE * _IMAGE_SIDE) * _IMAGE_SIDE)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + pixels, b"IEND")
    )


async def _check_images(router: Router) -> Found:
    question = "What is the colour of the attached image? Answer with one word, and nothing else."
    image = Media(ABSENT, base64.b64encode(_purple_png()).decode(), "image/png")
    router.client.budget.tokens_left -= _IMAGE_TOKENS  # It costs more than its bytes.
    answer = await router.client.ask(
        Prompt([Turn((), Speaker.USER, [Text(Node(question)), image])])
    )
    if any(colour in answer.text.lower() for colour in ("purple", "violet", "magenta")):
        return Verdict.EQUIVALENT, "the model named the image's colour"
    if (added := await _added_tokens(router, answer, Prompt([question]))) is None:
        return Verdict.UNVERIFIED, f"the model did not name the colour, and {NO_COUNTS}"
    if added <= _JOINT_TOKENS:
        return Verdict.CORRUPTED, f"an image is accepted, adds {added} tokens, and is not seen"
    if added < _FEW_TOKENS:  # Ollama does this for a model that has no vision.
        return Verdict.UNVERIFIED, f"an image adds {added} tokens, as a note in its place would"
    return Verdict.EQUIVALENT, f"an image adds {added} tokens"


async def _passed_on(router: Router, command: str, is_streamed: bool, number: int) -> str:
    """Each try has its own number, against caches. It is taken out of the command returned."""
    prompt = Prompt([f"{command}{number}"], _PASS_ON, [_SHELL])
    answer = await _ask_for_a_call(router.using(stream=is_streamed), prompt)
    calls = [] if answer.truncated else answer.tool_calls
    given = " && ".join(call.inputs()[0].field("command").text.strip() for call in calls)
    return given.replace(f"job{number}", "job")


async def _copies_well(router: Router, is_streamed: bool) -> bool:
    """Say whether the model can write this command as text, and another through the tool."""
    for number in range(2):
        said = await router.client.ask(Prompt([f"{_COMMAND}{number}"], ECHO))
        if said.text.strip("`\n ") != f"{_COMMAND}{number}":
            return False
    return await _passed_on(router, _HARMLESS, is_streamed, 0) == _HARMLESS


async def _check_arguments(router: Router) -> Found:
    """A model cannot tell whether it is streamed, so a change in one mode alone is not its own."""
    given = {mode: {await _passed_on(router, _COMMAND, mode, 0)} for mode in _MODES}
    if given[False] == given[True] == {_COMMAND}:
        return Verdict.EQUIVALENT, "a command came back intact, whole and streamed"
    if not all(map(any, given.values())):
        return Verdict.UNVERIFIED, "the model did not pass the command to the tool"
    for mode in _MODES:
        given[mode] |= {await _passed_on(router, _COMMAND, mode, n) for n in range(1, _TRIES)}
    changed = [mode for mode in _MODES if given[mode] != {_COMMAND}]
    if any(len(commands) > 1 for commands in given.values()):
        return Verdict.UNVERIFIED, "the command came back changed, but not in one steady way"
    (command,) = given[changed[0]]
    seen = f"every {' and '.join(_MODES[mode] for mode in changed)} call has {_changes(command)}"
    # A careful model may leave the risky part of a command out, and do so every time.
    is_only_shorter = set(command.split()) < set(_COMMAND.split())
    if len(changed) == 1 or (not is_only_shorter and await _copies_well(router, changed[0])):
        return Verdict.CORRUPTED, seen
    return Verdict.UNVERIFIED, f"{seen}, which may be the model's own doing"


def _changes(command: str) -> str:
    sent, got = _COMMAND.split(" "), command.split(" ")
    edits = [edit for edit in SequenceMatcher(None, sent, got).get_opcodes() if edit[0] != "equal"]
    pairs = ((" ".join(sent[a:b]), " ".join(got[c:d])) for _, a, b, c, d in edits[:3])
    return ", ".join(
        f"`{new}` in place of `{old}`"
        if old and new
        else f"`{new}` added"
        if new
        else f"no `{old}`"
        for old, new in pairs
    )


TOOLS = HostedCheck(_check_tools, Cost(4, 1_000), Cost(6, 1_200))
IMAGES = HostedCheck(_check_images, Cost(2, _IMAGE_TOKENS + 600), Cost(2, _IMAGE_TOKENS + 600))
TOOL_ARGUMENTS = HostedCheck(_check_arguments, Cost(11, 2_800), Cost(20, 5_000))
