"""Codex takes its base URLs from its config, so the proxy's are given as `-c` overrides.

Every provider is overridden, and not only the chosen one, because a resumed session or a subagent
may use another.
"""

import json
import re
import subprocess
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from ....integrity.dialects.registry import PROVIDERS
from ....integrity.errors import InputError
from ...text_files import read_text
from ..destinations import Destination, Leg
from .program import Launch, Program, read_dotenv, refuse_proxied_loopback

SYSTEM_FOLDER = Path("/etc/codex")

Table = dict[str, Any]

_OPENAI = PROVIDERS["openai"]
_CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
_LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
_LOCAL_URL = "CODEX_OSS_BASE_URL"
_OVERRIDE = re.compile(r"\s*([\w.-]+)\s*=(.*)", re.DOTALL)


class Codex(Program):
    known_as = r"codex|codex-(x86_64|aarch64)-[\w-]+"
    obeys_variables = False

    def read_settings(self) -> None:
        self.refuse_sessions_elsewhere(
            ["--cloud", "--remote"], ["agents", "cloud", "queue", "remote-control"]
        )
        self._home = Path(self.inherited.get("CODEX_HOME") or Path.home() / ".codex")
        self._load_dotenv(self._home / ".env")
        self._config: Table = reduce(_merged, self._layers(), {})
        for file in (SYSTEM_FOLDER / "managed_config.toml", SYSTEM_FOLDER / "requirements.toml"):
            managed = _read(file)
            urls = [each.get("base_url") for each in managed.get("model_providers", {}).values()]
            if any([*urls, managed.get("openai_base_url")]):
                raise InputError(
                    f"{file} sets a base URL, which hopdiff cannot override; use "
                    "`hopdiff intercept`, with a route whose upstream is that address"
                )
            self._config = _merged(self._config, managed)
        self._keys: dict[str, str] = {}
        """The config keys to override, by the name of their destination."""

    def destinations(self) -> list[Destination]:
        chosen = self._config.get("model_provider", "openai")
        if "--oss" in self.options:
            chosen = self.last_value_of("--local-provider") or self._config.get("oss_provider")
        own = self._providers(chosen)
        if chosen not in own:
            raise InputError(
                f"hopdiff cannot tell where Codex's provider {chosen!r} is; name one with "
                "--local-provider, or give it a base_url in Codex's config.toml"
            )
        return self.with_those_of_tools([*own.values()], own[chosen].name)

    def pointed_at(self, origin: str, legs: Sequence[Leg], files: ExitStack) -> Launch:
        overrides = [
            word
            for leg in legs
            if (key := self._keys.get(leg.destination.name))
            for word in ("-c", f'{key}="{origin}{leg.path}"')
        ]
        # The last override of a key wins.
        end = max((place.stop for place, _ in self._overrides()), default=0)
        command = [*self.program, *self.arguments[:end], *overrides, *self.arguments[end:]]
        return command, self.inherited | self.variables(origin, legs)

    def _load_dotenv(self, file: Path) -> None:
        """Its variables override those that Codex was started with, apart from Codex's own."""
        loaded = read_dotenv(file) if file.is_file() else {}
        self.environment |= {n: v for n, v in loaded.items() if not n.upper().startswith("CODEX_")}
        for name in loaded.keys() & {"no_proxy", "NO_PROXY"}:
            refuse_proxied_loopback(name, self.environment, file)

    def _layers(self) -> Iterator[Table]:
        """Later ones override earlier ones. A project's config cannot name a provider."""
        yield _read(SYSTEM_FOLDER / "config.toml")
        if "--ignore-user-config" not in self.options:
            yield _read(self._home / "config.toml")
        if profile := self.last_value_of("--profile", "-p"):
            yield _read(self._home / f"{profile}.config.toml")
        for _, override in self._overrides():
            yield _checked(override, "-c")

    def _overrides(self) -> Iterator[tuple[slice, Table]]:
        for place, text in self.values_of("--config", "-c"):
            if found := _OVERRIDE.fullmatch(text):
                value: Any = found[2].strip().strip("\"'")
                with suppress(tomllib.TOMLDecodeError):
                    value = tomllib.loads(f"value = {found[2]}")["value"]
                for key in reversed(found[1].split(".")):
                    value = {key: value}
                yield place, value

    def _providers(self, chosen: object) -> dict[str, Destination]:
        """Return a destination for each provider's id, and note the key that sets its URL."""
        usual = self._usual_destination()
        found = {"openai": self._built_in(usual, is_chosen=chosen == "openai")}
        self._keys[found["openai"].name] = "openai_base_url"
        for name, provider in self._config.get("model_providers", {}).items():
            url = provider.get("base_url") or (provider.get("name") and usual.url)
            if name in ("openai", *_LOCAL_PORTS) or not url:
                continue
            if not re.fullmatch(r"[\w-]+", name, re.ASCII):
                raise InputError(
                    f"Codex's provider {name!r} cannot be overridden under that name; "
                    "rename it with letters, digits, - and _ only"
                )
            key = self._keys[f"codex/{name}"] = f"model_providers.{name}.base_url"
            found[name] = Destination(f"codex/{name}", url, _OPENAI, source=f"Codex's {key}")
        if isinstance(chosen, str) and chosen in _LOCAL_PORTS:
            port = self.environment.get("CODEX_OSS_PORT") or _LOCAL_PORTS[chosen]
            url = self.environment.get(_LOCAL_URL) or f"http://localhost:{port}/v1"
            source = _LOCAL_URL if self.environment.get(_LOCAL_URL) else ""
            found[chosen] = Destination(f"codex/{chosen}", url, _OPENAI, [_LOCAL_URL], source)
        return found

    def _built_in(self, usual: Destination, is_chosen: bool) -> Destination:
        if url := self._config.get("openai_base_url"):
            return Destination("openai/codex", url, _OPENAI, source="Codex's openai_base_url")
        if is_chosen and usual.url != _CHATGPT_URL:
            variable = self.environment.get("OPENAI_BASE_URL", "").strip().rstrip("/")
            if variable not in ("", usual.url):
                return replace(
                    usual,
                    doubt="OPENAI_BASE_URL is set, which some versions of Codex ignore, so hopdiff "
                    "cannot tell where its calls go; unset it, or give Codex "
                    '-c openai_base_url="$OPENAI_BASE_URL"',
                )
        return usual

    def _usual_destination(self) -> Destination:
        if self._has_chatgpt_login():
            return Destination("chatgpt", _CHATGPT_URL, _OPENAI)
        return Destination("openai/codex", f"{_OPENAI.url}{_OPENAI.version_path}", _OPENAI)

    def _has_chatgpt_login(self) -> bool:
        if self.environment.get("CODEX_API_KEY") and {"exec", "e", "review"} & {*self.options}:
            return False
        if self._config.get("cli_auth_credentials_store") in ("keyring", "auto"):
            return "using ChatGPT" in self._login_status()
        if not (file := self._home / "auth.json").is_file():
            return self._config.get("forced_login_method") == "chatgpt"
        try:
            login = json.loads(read_text(file))
            mode = login.get("auth_mode") or ("apikey" if login.get("OPENAI_API_KEY") else "")
        except (ValueError, AttributeError):
            raise InputError(f"{file}: not a login; run `codex login` again") from None
        return bool(mode != "apikey")

    def _login_status(self) -> str:
        """Only Codex can read its entry in the system's keyring."""
        command = [*self.program, "login", "status"]
        try:
            ran = subprocess.run(command, env=self.inherited, capture_output=True, check=False)
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from None
        return (ran.stdout + ran.stderr).decode(errors="replace")


def _read(file: Path) -> Table:
    try:
        return _checked(tomllib.loads(read_text(file)), file) if file.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{file}: not valid TOML 1.0, so hopdiff cannot tell where Codex's calls go: {error}"
        ) from None


def _checked(config: Table, source: object) -> Table:
    providers = config.get("model_providers", {})
    if not (isinstance(providers, dict) and all(isinstance(p, dict) for p in providers.values())):
        raise InputError(f"{source}: write each provider as a table, [model_providers.NAME]")
    texts = {key: config.get(key, "") for key in ("model_provider", "oss_provider")}
    texts["openai_base_url"] = config.get("openai_base_url", "")
    texts |= {f"model_providers.{n}.base_url": p.get("base_url", "") for n, p in providers.items()}
    for key, value in texts.items():
        if not isinstance(value, str):
            raise InputError(f"{source}: {key}: expected a string in quotes")
    return config


def _merged(below: Table, above: Table) -> Table:
    merged = below | above
    for key in below.keys() & above.keys():
        if isinstance(below[key], dict) and isinstance(above[key], dict):
            merged[key] = _merged(below[key], above[key])
    return merged
