"""Claude Code lets the `env` of its settings override the variables that it was started with.

`--settings` outranks all of those files but the managed ones, so the proxy's URLs go there.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import mkstemp
from typing import Any

from ....integrity.errors import InputError
from ...text_files import read_text
from ..destinations import Destination, Leg, destinations_in
from ..outbound import PROXY_VARIABLES
from .program import Launch, Program, refuse_proxied_loopback

MANAGED_FOLDER = Path(
    {
        "darwin": "/Library/Application Support/ClaudeCode",
        "win32": r"C:\Program Files\ClaudeCode",
    }.get(sys.platform, "/etc/claude-code")
)

# Each switch chooses a destination, and the variable that holds its URL.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("bedrock", "ANTHROPIC_BEDROCK_BASE_URL"),
    "CLAUDE_CODE_USE_FOUNDRY": ("foundry", "ANTHROPIC_FOUNDRY_BASE_URL"),
    "CLAUDE_CODE_USE_VERTEX": ("anthropic-vertex", "ANTHROPIC_VERTEX_BASE_URL"),
}
_UNROUTED_SWITCHES = tuple(
    f"CLAUDE_CODE_USE_{name}"
    for name in ("MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY")
)
_UNROUTED_SETTINGS = ("ANTHROPIC_UNIX_SOCKET", "CLAUDE_CODE_CLIENT_CERT")
_RESOURCE = "ANTHROPIC_FOUNDRY_RESOURCE"


class ClaudeCode(Program):
    known_as = r"claude|claude-code|@anthropic-ai/claude-code[^/]*/.+|claude/versions/[^/]+"

    def read_settings(self) -> None:
        self.refuse_sessions_elsewhere(
            ["--bg", "--background", "--cloud", "--remote", "--remote-control", "--tmux"],
            ["agents", "attach", "respawn", "remote-control", "ultrareview"],
        )
        self._home = Path(self.inherited.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        self._set_in: dict[str, str] = {}
        for file in self._ordinary_files():
            self._apply(_read(file), str(file))
        given = self.last_value_of("--settings") or "{}"
        self._given_file = None if given.lstrip().startswith("{") else Path(given)
        text = read_text(self._given_file) if self._given_file else given
        self._given = _parse(text, self._given_file or "--settings")
        self._apply(self._given, "--settings")
        self._managed = {
            name: file
            for file in self._managed_files()
            for name in self._apply(_read(file), str(file))
        }
        cloud = next((cloud for name, cloud in _CLOUDS.items() if self._is_on(name)), None)
        self._destination, self._variable = cloud or ("anthropic", "ANTHROPIC_BASE_URL")
        self._refuse_other_ways_out()
        self._fill_in_defaults()
        self.obeys_variables = not (cloud and self._set_in) and not (
            self._set_in.keys() & {self._variable, *PROXY_VARIABLES}
        )

    def destinations(self) -> list[Destination]:
        for own in destinations_in(self.environment):
            if self._variable in own.variables:
                named = replace(own, source=self._named(own.source))
                return self.with_those_of_tools([named], own.name)
        raise InputError(f"Claude Code has no address to call; set {self._variable}")

    def pointed_at(self, origin: str, legs: Sequence[Leg], files: ExitStack) -> Launch:
        variables = self.variables(origin, legs)
        if self._destination == "foundry":
            variables[_RESOURCE] = ""  # Claude Code refuses to have both that and a URL.
        arguments = self.arguments.copy()
        for place, _ in reversed(self.values_of("--settings")):
            del arguments[place]
        settings = self._given | {"env": self._given.get("env", {}) | variables}
        file = self._write(settings, files)
        return [*self.program, "--settings", file, *arguments], self.inherited | variables

    def _ordinary_files(self) -> Iterator[Path]:
        """Later files override earlier ones."""
        chosen = self.last_value_of("--setting-sources")
        sources = ["user", "project", "local"] if chosen is None else chosen.split(",")
        sources = [] if "--restricted" in self.options else [each.strip() for each in sources]
        here = Path.cwd()
        yield Path(self.inherited.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
        if "user" in sources:
            yield self._home / "settings.json"
        if "project" in sources:
            yield here / ".claude/settings.json"
        if "local" in sources:
            for folder in (here, _repository_of(here)):
                yield folder / ".claude/settings.local.json"

    def _managed_files(self) -> Iterator[Path]:
        yield MANAGED_FOLDER / "managed-settings.json"
        yield from sorted(MANAGED_FOLDER.glob("managed-settings.d/[!.]*.json"))
        yield self._home / "remote-settings.json"

    def _apply(self, settings: dict[str, Any], source: str) -> list[str]:
        """Return the names of the variables that it sets."""
        variables = {name: str(value) for name, value in settings.get("env", {}).items()}
        self.environment |= variables
        self._set_in |= dict.fromkeys(variables, source)
        return list(variables)

    def _is_on(self, switch: str) -> bool:
        return self.environment.get(switch, "").strip().lower() in ("1", "true", "yes", "on")

    def _named(self, variable: str) -> str:
        return f"{variable} in {self._set_in[variable]}" if variable in self._set_in else variable

    def _refuse_other_ways_out(self) -> None:
        unrouted = [name for name in _UNROUTED_SWITCHES if self._is_on(name)]
        unrouted += [name for name in _UNROUTED_SETTINGS if self.environment.get(name)]
        if self._destination == "anthropic-vertex" and not self.environment.get(self._variable):
            usual = self.environment.get("CLOUD_ML_REGION")
            regions = {n: v for n, v in self.environment.items() if n.startswith("VERTEX_REGION_")}
            unrouted += [name for name, region in regions.items() if region not in ("", usual)]
        if unrouted:
            raise InputError(
                f"{self._named(unrouted[0])} makes Claude Code connect in a way that hopdiff "
                "cannot carry on; remove that setting"
            )
        for name in (self._variable, *([_RESOURCE] if self._destination == "foundry" else [])):
            if name in self._managed:
                raise InputError(
                    f"{self._named(name)} is a managed setting, which hopdiff cannot override; "
                    "use `hopdiff intercept`, with a route whose upstream is that address"
                )
        for name in self._managed.keys() & {"no_proxy", "NO_PROXY"}:
            refuse_proxied_loopback(name, self.environment, self._managed[name])

    def _fill_in_defaults(self) -> None:
        """Claude Code works these out where the SDKs do not."""
        environment = self.environment
        if self._destination == "anthropic-vertex" and not environment.get("CLOUD_ML_REGION"):
            environment["CLOUD_ML_REGION"] = "us-east5"
        if environment.get(_RESOURCE) and not environment.get("ANTHROPIC_FOUNDRY_BASE_URL"):
            url = f"https://{environment[_RESOURCE]}.services.ai.azure.com/anthropic"
            environment["ANTHROPIC_FOUNDRY_BASE_URL"] = url
        # It takes any one proxy variable for calls of both schemes.
        proxies = [environment.get(name) for name in PROXY_VARIABLES if "no_" not in name.lower()]
        if proxy := next(filter(None, proxies), None):
            environment["https_proxy"] = environment["http_proxy"] = proxy

    def _write(self, settings: dict[str, Any], files: ExitStack) -> str:
        """The settings may hold a key, so they go in a private file and not on the command line."""
        # Paths in these two are relative to the file that holds them.
        has_paths = self._given_file and settings.keys() & {"permissions", "sandbox"}
        folder = self._given_file.absolute().parent if self._given_file and has_paths else None
        try:
            descriptor, name = mkstemp(".json", ".hopdiff-", folder)
        except OSError as error:
            raise InputError(
                f"cannot write a copy of --settings to {Path(error.filename).parent}: "
                f"{error.strerror}; keep that file in a folder that you can write to"
            ) from None
        files.callback(Path(name).unlink, missing_ok=True)
        with os.fdopen(descriptor, "w") as file:
            json.dump(settings, file)
        return name


def _repository_of(folder: Path) -> Path:
    """Return the top of the main checkout, whose local settings all of its worktrees share."""
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)
    if (top / ".git").is_file():
        own = (top / read_text(top / ".git").removeprefix("gitdir:").strip()).resolve()
        if own.parent.name == "worktrees":
            return own.parents[2]
    return top


def _read(file: Path) -> dict[str, Any]:
    return _parse(read_text(file), file) if file.is_file() else {}


def _parse(text: str, source: object) -> dict[str, Any]:
    """Claude Code skips a broken file, and the calls then miss the gateway that the file names."""
    try:
        settings = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}: line {error.lineno}: not valid JSON, so hopdiff cannot tell where Claude "
            "Code's calls go; look for a comment, a trailing comma or a curly quote"
        ) from None
    if not (isinstance(settings, dict) and isinstance(settings.get("env", {}), dict)):
        raise InputError(f'{source}: expected an object, such as {{"env": {{"NAME": "value"}}}}')
    return settings
