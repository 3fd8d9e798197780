"""Programs that take their base URLs from variables: the providers' SDKs, and Gemini CLI."""

import io
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from dotenv import dotenv_values
from yarl import URL

from ....integrity.errors import InputError
from ...config.proxies import Proxies
from ...text_files import read_source
from ..destinations import Destination, Leg, destinations_in
from ..outbound import LOOPBACK, exempting_hopdiff

Launch = tuple[list[str], dict[str, str]]
"""A command and its environment."""

_GEMINI_FOLDER = Path(
    {
        "darwin": "/Library/Application Support/GeminiCli",
        "win32": r"C:\ProgramData\gemini-cli",
    }.get(sys.platform, "/etc/gemini-cli")
)
_SANDBOX = re.compile(r'"sandbox"\s*:\s*(true|"(?!false|sandbox-exec))')


class Program:
    known_as: str
    """For an agent, this pattern matches the end of its command, its package or its file."""

    obeys_variables = True

    def __init__(
        self, program: Sequence[str], arguments: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        self.program, self.arguments = list(program), list(arguments)
        self.inherited = dict(environment)
        self.environment = dict(environment)
        """The variables as the program will see them, once it has read its settings."""
        self.read_settings()

    def read_settings(self) -> None:
        """Raises `InputError` if they take the program's calls past the proxy."""

    def destinations(self) -> list[Destination]:
        folders = (Path.cwd(), *Path.cwd().parents)
        return self.doubted_by(_first_file(folder / ".env" for folder in folders))

    def with_those_of_tools(self, own: Sequence[Destination], chosen: str) -> list[Destination]:
        """Add the destinations of the programs that an agent starts, except those in doubt."""
        names = {each.name for each in own}
        tools = [d for d in Program.destinations(self) if not (d.doubt or d.name in names)]
        return [replace(each, in_use=each.name == chosen) for each in (*own, *tools)]

    def pointed_at(self, origin: str, legs: Sequence[Leg], files: ExitStack) -> Launch:
        """Files that the launch needs last as long as `files` does."""
        return self.program + self.arguments, self.inherited | self.variables(origin, legs)

    def variables(self, origin: str, legs: Sequence[Leg]) -> dict[str, str]:
        urls = {name: origin + leg.path for leg in legs for name in leg.destination.variables}
        return urls | exempting_hopdiff(self.environment)

    def doubted_by(self, dotenv: Path | None) -> list[Destination]:
        """Return the destinations, with a doubt on each that the file would change.

        A loader skips variables that are set, so the proxy's would hide the file's URL while the
        file's key is still used. Whether the program loads the file cannot be known.
        """
        variables = read_dotenv(dotenv) if dotenv else {}
        plain = {each.name: each for each in destinations_in(self.environment)}
        adds_proxy = Proxies(variables) and not Proxies(self.environment)
        for loaded in destinations_in(variables | self.environment):
            usual = plain.get(loaded.name)
            if not usual or usual.url != loaded.url:
                setting = loaded.source or f"the region of {loaded.name}"
            else:
                setting = "a proxy" if adds_proxy else ""
            if loaded.in_use:
                doubt = setting and (
                    f"{dotenv} sets {setting}, and hopdiff cannot tell whether the command loads "
                    "that file; export the variable with the value to use"
                )
                plain[loaded.name] = replace(usual or loaded, in_use=True, doubt=doubt)
        return list(plain.values())

    @property
    def options(self) -> list[str]:
        """Return the arguments before any `--`."""
        return self.arguments[: [*self.arguments, "--"].index("--")]

    def values_of(self, *names: str) -> list[tuple[slice, str]]:
        """Return the place and the value of each `--name value`, `--name=value` or `-nvalue`."""
        found, options = [], self.options
        for index, word in enumerate(options):
            for name in names:
                joined = f"{name}=" if name.startswith("--") else name
                if word == name and options[index + 1 :]:
                    found.append((slice(index, index + 2), options[index + 1]))
                elif word.startswith(joined):
                    found.append((slice(index, index + 1), word[len(joined) :].removeprefix("=")))
        return found

    def last_value_of(self, *names: str) -> str | None:
        return values[-1][1] if (values := self.values_of(*names)) else None

    def refuse_sessions_elsewhere(self, flags: Collection[str], commands: Collection[str]) -> None:
        given = [word.partition("=")[0] for word in self.options]
        found = [w for w in given if w in flags] + [w for w in given[:1] if w in commands]
        if found:
            raise InputError(
                f"with {found[0]}, the session runs outside this command, so its calls would not "
                "pass hopdiff; start a session in this terminal instead"
            )


def refuse_proxied_loopback(name: str, environment: Mapping[str, str], source: object) -> None:
    """Check a `no_proxy` that overrides the one which hopdiff sets."""
    if Proxies(environment) and not Proxies({name: environment[name]}).exempts(
        URL(f"http://{LOOPBACK}")
    ):
        raise InputError(
            f"{name} in {source} would send calls for hopdiff to your proxy; add {LOOPBACK} to it"
        )


def _first_file(paths: Iterable[Path]) -> Path | None:
    return next((path for path in paths if path.is_file()), None)


def read_dotenv(path: Path) -> dict[str, str]:
    values = dotenv_values(stream=io.StringIO(read_source(path)))
    return {name: value for name, value in values.items() if value}


class GeminiCli(Program):
    """It takes the variables that are unset from the nearest `.env` file."""

    known_as = r"gemini|gemini-cli"

    def read_settings(self) -> None:
        home = Path(self.inherited.get("GEMINI_CLI_HOME") or Path.home())
        folders = (Path.cwd(), *Path.cwd().parents, home)
        dotenv = _first_file(f / name for f in folders for name in (".gemini/.env", ".env"))
        # A project's file counts only in a folder that the user trusts, so it is left in doubt.
        if dotenv in (home / ".gemini/.env", home / ".env"):
            self.environment = read_dotenv(dotenv) | self.environment
        self._dotenv = dotenv
        if self.environment.get("GOOGLE_API_KEY"):  # With such a key, Vertex AI needs no region.
            self.environment.setdefault("GOOGLE_CLOUD_LOCATION", "global")
        self._refuse_what_cannot_work(self._settings_text(home))

    def destinations(self) -> list[Destination]:
        return self.doubted_by(self._dotenv)

    def _settings_text(self, home: Path) -> str:
        """The files may have comments, and only the presence of two keys matters here."""
        system = self.inherited.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH")
        files = [folder / ".gemini/settings.json" for folder in (home, Path.cwd())]
        files += [Path(system)] if system else _GEMINI_FOLDER.glob("*.json")
        text = "\n".join(read_source(file) for file in files if file.is_file())
        return re.sub(r"(?m)^\s*//.*", "", text)

    def _refuse_what_cannot_work(self, settings: str) -> None:
        sandbox = self.environment.get("GEMINI_SANDBOX", "").lower()
        is_asked_for = {"-s", "--sandbox"} & {*self.options} or _SANDBOX.search(settings)
        is_on = sandbox not in ("0", "false", "sandbox-exec") if sandbox else is_asked_for
        if is_on:
            raise InputError(
                "Gemini CLI's sandbox may be a container, whose calls would not pass hopdiff; "
                "set GEMINI_SANDBOX=false, or on macOS GEMINI_SANDBOX=sandbox-exec"
            )
        switches = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")
        if '"selectedType"' not in settings and "true" not in map(self.environment.get, switches):
            raise InputError(
                "with a base URL, Gemini CLI cannot work out its way to log in; put "
                '{"security": {"auth": {"selectedType": "gemini-api-key"}}} in '
                "~/.gemini/settings.json"
            )
