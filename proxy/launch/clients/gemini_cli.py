"""Gemini CLI obeys variables, and takes those that are unset from the nearest `.env` file."""

import re
import sys
from pathlib import Path

from ....integrity.errors import InputError
from ...text_files import read_source
from ..destinations import Destination
from .program import Program, first_file, read_dotenv

_SYSTEM_FOLDER = Path(
    {
        "darwin": "/Library/Application Support/GeminiCli",
        "win32": r"C:\ProgramData\gemini-cli",
    }.get(sys.platform, "/etc/gemini-cli")
)
_SANDBOX = re.compile(r'"sandbox"\s*:\s*(true|"(?!false|sandbox-exec))')


class GeminiCli(Program):
    known_as = r"gemini|gemini-cli"

    def read_settings(self) -> None:
        home = Path(self.inherited.get("GEMINI_CLI_HOME") or Path.home())
        folders = (Path.cwd(), *Path.cwd().parents, home)
        dotenv = first_file(f / name for f in folders for name in (".gemini/.env", ".env"))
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
        files += [Path(system)] if system else _SYSTEM_FOLDER.glob("*.json")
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
