"""The tests run with every extra installed, which hides a missing dependency."""

import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.bodies import ROOT

NEED_AN_EXTRA = {
    "hopdiff.proxy.addon",
    "hopdiff.proxy.gateway.shared_board",
    "hopdiff.proxy.gateway.table",
    "hopdiff.proxy.launch.intercept",
    "hopdiff.proxy.launch.mitm_outbound",
    "hopdiff.proxy.reporting.tracing.tracer",
}
PRINT_THE_UNIMPORTABLE = """
import importlib, sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
for name in sys.argv[2].split():
    try:
        importlib.import_module(name)
    except ImportError:
        print(name)
"""


def installed_with(requirements):
    for requirement in map(Requirement, requirements or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield canonicalize_name(requirement.name)
            yield from installed_with(requires(requirement.name))


def test_only_the_modules_of_an_extra_need_more_than_pip_install_gives():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    present = {"hopdiff", *installed_with(project["dependencies"])}
    absent = [
        module
        for module, sources in packages_distributions().items()
        if present.isdisjoint(map(canonicalize_name, sources))
        and module not in sys.stdlib_module_names
    ]
    modules = [
        ".".join(["hopdiff", *path.relative_to(ROOT).with_suffix("").parts])
        for top in ("integrity", "proxy", "ab_runs", "cli")
        for path in (ROOT / top).rglob("[!_]*.py")
    ]
    command = [sys.executable, "-c", PRINT_THE_UNIMPORTABLE, " ".join(absent), " ".join(modules)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert set(printed.stdout.split()) == NEED_AN_EXTRA
