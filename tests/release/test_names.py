"""The flags, settings and Python names that programs are written against."""

import asyncio
import dataclasses
import enum
import importlib
import inspect
import json
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp
import click
import msgspec

from hopdiff.ab_runs import run_experiment
from hopdiff.integrity.dialects.registry import guess
from hopdiff.proxy.addon import Addon
from hopdiff.proxy.config.settings import load_config
from support.bodies import PATHS, ask, encode
from support.commands import every_command, hopdiff
from support.proxies import NAMES, free_port
from support.transcripts import read, said_in


def plain(value):
    return value if isinstance(value, str | int | float | None) else None


def described(parameter):
    facts = {name: plain(getattr(parameter, name)) for name in ("required", "multiple", "nargs")}
    facts |= {"default": plain(parameter.default), "variable": parameter.envvar}
    facts["is_flag"] = getattr(parameter, "is_flag", False)
    facts["choices"] = dict.fromkeys(getattr(parameter.type, "choices", ()))
    return facts


def test_every_flag_and_argument(as_released):
    found = {}
    for words, command in every_command():
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        for parameter in command.params:
            names = parameter.opts + parameter.secondary_opts
            if parameter in arguments:
                names = [f"argument {arguments.index(parameter)}"]
            found |= {" ".join([*words, name]): described(parameter) for name in names}
    as_released("flags", found)


def signature(function):
    """A parameter that can be given by position must keep that position."""
    return {
        name: {
            "position": index if parameter.kind is not parameter.KEYWORD_ONLY else None,
            "required": parameter.default is parameter.empty,
            "default": plain(parameter.default),
        }
        for index, (name, parameter) in enumerate(inspect.signature(function).parameters.items())
    }


def surface(thing):
    if isinstance(thing, enum.EnumType):
        return {member.name: member.value for member in thing}
    if isinstance(thing, type) and issubclass(thing, Exception):
        return {base.__name__: None for base in thing.__mro__}
    if isinstance(thing, type):
        fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
        names = [*dir(thing), *(field.name for field in fields)]
        return {"call": signature(thing), "has": {n: None for n in names if n[0] != "_"}}
    if isinstance(thing, dict):
        return dict.fromkeys(thing)
    return {"call": signature(thing)} if callable(thing) else thing


def test_every_exported_name(as_released):
    found = {"hopdiff.proxy.addon.Addon": surface(Addon)}
    for top in ("integrity", "proxy", "ab_runs"):
        package = importlib.import_module(f"hopdiff.{top}")
        found |= {f"hopdiff.{top}.{n}": surface(getattr(package, n)) for n in package.__all__}
    as_released("python", found)


def test_every_setting_and_its_default(as_released, release, tmp_path):
    (tmp_path / "least.toml").write_text(f'{NAMES}[[route]]\nupstream = "http://127.0.0.1:9"')
    files = {"defaults": tmp_path / "least.toml", "all set": release / "every-setting.toml"}
    settings = {
        name: msgspec.to_builtins(load_config(path), enc_hook=lambda file: file.name)
        for name, path in files.items()
    }
    for rule in (rule for config in settings.values() for rule in config["rule"]):
        rule["tool_results"] = bool(rule["tool_results"])  # Unset, it now follows `restore`.
    settings["defaults"]["limits"]["upstream_silence_seconds"] = 600  # It is over an hour now.
    as_released("settings", settings)


def asked_in(request):
    """Call ids, signatures and a schema's keywords are whatever providers accept today."""
    body = json.loads(request)
    transcript = read(guess(encode(body)).apis[0], body)
    said = ["".join(text.split()) for text in said_in(transcript)]
    settings = {name: str(node.value) for name, node in transcript.settings.items()}
    return repr([said, settings, [tool.name for tool in transcript.tools], sorted(body)])


async def test_a_spec_with_every_setting_runs(release, upstream, tmp_path):
    for name in ("every-spec-setting.toml", "words.txt", "loop.js"):
        text = (release / name).read_text().replace("http://127.0.0.1:9", upstream.url)
        upgraded = text.replace('"words.txt" }', '"words.txt", replace = "[REDACTED]" }')
        (tmp_path / name).write_text(upgraded)
    spec = tmp_path / "every-spec-setting.toml"
    result = await hopdiff("ab", "run", spec, "--out", tmp_path / "run", "--json")
    released = json.loads((release / "spec.json").read_text())["requests"]
    assert sorted(map(asked_in, released)) == sorted(asked_in(r.body) for r in upstream.received)

    again = await asyncio.to_thread(run_experiment, spec, tmp_path / "run")
    assert msgspec.json.decode(msgspec.json.encode(again)) == result.json


async def test_the_released_shim_loads_in_mitmdump(release, upstream, tmp_path, http):
    (tmp_path / "a.toml").write_text(f'{NAMES}[[route]]\nupstream = "{upstream.url}"')
    port = free_port()
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("mitmdump"),
        *("-q", "-s", release / "mitm_addon.py", "--listen-host", "127.0.0.1"),
        *("-p", str(port), "--set", f"hopdiff_config={tmp_path}/a.toml"),
        *("--set", f"confdir={tmp_path}", "--set", "stream_large_bodies=1"),
    )
    url, proxy = upstream.url + PATHS["openai-chat"], f"http://127.0.0.1:{port}"
    try:
        async with asyncio.timeout(120):
            while not upstream.received:
                await asyncio.sleep(0.1)
                with suppress(aiohttp.ClientError):
                    await http.post(url, json=ask("Hi Zephyrine"), proxy=proxy)
    finally:
        process.terminate()
        await process.wait()
    assert upstream.received[0].json == ask("Hi [NAME]")
