"""Ask the servers that report their own view. Each is known by its answers, and not by its host.

Ordinary traffic never gets these debugging fields. OpenRouter's is written from
https://openrouter.ai/docs/api_reference/debugging, and like vLLM's is tested only against a mock.
"""

from contextlib import suppress

from ....integrity.dialects.reading import count
from ....integrity.dialects.registry import DIALECTS, choose_endpoints, guess
from ....integrity.dialects.shape import Role
from ....integrity.dialects.transcript import Setting
from ....integrity.dialects.writing import prompt_of
from ....integrity.diff.allowances import Allowances
from ....integrity.diff.compare import examine
from ....integrity.diff.differences import Difference, Happening
from ....integrity.token_counts import Size
from ....integrity.verdicts import Change, Verdict, worst
from ...client import CallFailed, encode
from ..recorded import Body, Resender, ResentReply, places_of
from .finding import UpstreamFinding
from .rendered import examine_prompt

_OF_OPENAI = ("openai-chat", "openai-responses")
_SERVED_LOCALLY = ("ollama", "anthropic-messages", *_OF_OPENAI)
_FOR_THE_ROUTER = """model models debug stream stream_options store provider route transforms usage
    plugins session_id trace user metadata""".split()
_LEAST_OF_A_FULL_WINDOW = 0.45
"""Some versions of Ollama cut a prompt to half of the window."""


async def reported_view(resender: Resender, first: ResentReply) -> UpstreamFinding | None:
    if resender.is_at_its_maker or resender.recorded.api not in _SERVED_LOCALLY:
        return None
    ways = [_ollama, _llama_cpp, _vllm, _openrouter]
    # Only a router names a provider, and asking it first saves sending the request once more.
    for ask in reversed(ways) if first.transcript.provider else ways:
        with suppress(CallFailed):
            if found := await ask(resender, first):
                return found
    return None


async def _ollama(resender: Resender, first: ResentReply) -> UpstreamFinding | None:
    recorded, loaded = resender.recorded, (await resender.beside("/api/ps")).field("models")
    is_marked = recorded.api == "ollama" or first.last_at("system_fingerprint").text == "fp_ollama"
    if not (loaded.exists or is_marked):
        return None
    # Only its own API renders in every version.
    body = _in_api("ollama", resender, first) | {"_debug_render_only": True}
    reply = await resender.beside(recorded.path if recorded.api == "ollama" else "/api/chat", body)
    if not (prompt := reply.at("_debug_info", "rendered_template")).exists:
        return None
    names = recorded.target.model, f"{recorded.target.model}:latest"
    own = (one for one in loaded.items() if one.field("name", "model").text in names)
    window = next((count(one.field("context_length")) for one in own), None)
    return _of_a_prompt("Ollama", prompt.text, resender, first, window)


async def _llama_cpp(resender: Resender, first: ResentReply) -> UpstreamFinding | None:
    properties = await resender.beside("/props")
    if not (properties.exists or first.last_at("timings").exists):
        return None
    reply = await resender.beside("/apply-template", _in_api("openai-chat", resender, first))
    if not (prompt := reply.field("prompt")).exists:
        return None
    text = {"model": resender.recorded.target.model, "content": prompt.text, "add_special": True}
    tokens = len((await resender.beside("/tokenize", text)).field("tokens").items())
    window = count(properties.at("default_generation_settings", "n_ctx"))
    return _of_a_prompt("llama.cpp", prompt.text, resender, first, window, tokens or None)


async def _vllm(resender: Resender, first: ResentReply) -> UpstreamFinding | None:
    if resender.recorded.api != "openai-chat":
        return None
    answer = await resender.send(
        _in_api("openai-chat", resender, first) | {"return_prompt_text": True}
    )
    prompt = answer.last_at("prompt_text").text
    return _of_a_prompt("vLLM", prompt, resender, first) if prompt else None


async def _openrouter(resender: Resender, first: ResentReply) -> UpstreamFinding | None:
    if (recorded := resender.recorded).api not in _OF_OPENAI:
        return None
    answer = await resender.send(
        first.sent | {"stream": True, "debug": {"echo_upstream_body": True}}
    )
    # It echoes a body for each provider that it tries, and the last one answered.
    if not (echo := answer.last_at("debug", "echo_upstream_body")).members():
        return None
    sent, received = encode(answer.sent), encode(echo.value)
    endpoints = choose_endpoints(guess(sent).taken_for(recorded.api), guess(received))
    allowed = Allowances([f"request:/{name}" for name in _FOR_THE_ROUTER])
    found = examine(sent, received, endpoints, "request", allowed)
    limits = places_of(recorded.read(answer.sent), Setting.MAX_TOKENS)
    kept = (one for one in found.differences if not (_is_a_default(one) or one.path in limits))
    return UpstreamFinding("body", found.with_differences(kept), "OpenRouter")


def _is_a_default(found: Difference) -> bool:
    """A router fills in the settings that a request leaves open."""
    return found.what is Happening.ADDED and found.role is Role.SETTING


def _in_api(api: str, resender: Resender, first: ResentReply) -> Body:
    """Return the request in that API, with no stream."""
    recorded, writer = resender.recorded, DIALECTS[api].writer
    request = recorded.read(first.sent)
    body = first.sent if api == recorded.api else writer.request(prompt_of(request))
    return writer.with_settings(body, request.model, {}, False)


def _of_a_prompt(
    server: str,
    prompt: str,
    resender: Resender,
    first: ResentReply,
    window: int | None = None,
    tokens: int | None = None,
) -> UpstreamFinding:
    found = examine_prompt(resender.recorded.read(first.sent), prompt)
    counted, least = first.tokens or 0, round(Size.of_text(prompt).least)
    # A server may cut tokens from the prompt that it has shown. Only its count gives that away.
    is_too_long = window and (counted >= window or max(least, tokens or 0) > window)
    if window and is_too_long and counted >= _LEAST_OF_A_FULL_WINDOW * window:
        kind = f"prompt cut after rendering, to {counted:,} tokens"
        found = found.also(Change("", kind, Verdict.CORRUPTED))
    if first.has_failed:
        reason = f"the server rendered it, and did not answer: {resender.failure(first)}"
        found = found._replace(reason=reason, verdict=worst([found.verdict, Verdict.UNVERIFIED]))
    return UpstreamFinding("prompt", found, server, window, tokens)
