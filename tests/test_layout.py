"""An API is known only to its own folder and the registry."""

import ast
import re

from hopdiff.integrity.dialects.registry import DIALECTS
from support.bodies import ROOT

SOURCE = ["integrity", "proxy", "ab_runs", "cli"]
FILES = [path for top in SOURCE for path in sorted((ROOT / top).rglob("*.py"))]
API_FOLDERS = [path.parent.name for path in ROOT.glob("integrity/dialects/*/__init__.py")]


def test_an_api_is_named_only_in_its_own_folder_and_the_registry():
    naming = {
        path.relative_to(ROOT).as_posix()
        for path in FILES
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in DIALECTS
    }
    folders = {f"integrity/dialects/{folder}/__init__.py" for folder in API_FOLDERS}
    # Codex has a provider with the same name as Ollama's API, and two files know certain servers.
    others = {
        "proxy/launch/clients/codex.py",
        "proxy/checks/context.py",
        "ab_runs/probe/own_view/servers.py",
    }
    assert naming == folders | others | {"integrity/dialects/registry.py"}


def test_only_the_registry_imports_an_apis_folder_from_outside():
    folders = "|".join(API_FOLDERS)
    outside = [path for path in FILES if not re.search(folders, path.parent.name)]
    importing = [
        p.name
        for p in outside
        if re.search(rf"(?m)^\s*from .*(\([^)]*)?\b({folders})\b", p.read_text())
    ]
    assert importing == ["registry.py"]
