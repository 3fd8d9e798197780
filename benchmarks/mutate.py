"""Check that the unit tests bite, by running them on a sample of mutmut's mutants.

It exits 1 if fewer than nine in ten are killed. mutmut names a module after its path, so the work
is done on a copy in which the packages lie under `hopdiff`, as they do once they are installed.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "build" / "mutate"

AREAS = {
    "splice check": ["integrity/scrubbing/splice_check.py"],
    "scrubbing": ["integrity/scrubbing/*", "integrity/jsontext/splice.py"],
    "pairing": ["proxy/gateway/*", "integrity/diff/similarity.py"],
    "comparing": ["integrity/diff/*"],
}
"""A file belongs to the first area that names it. A star reaches into subfolders."""

TESTS = [
    "tests/integrity/diff",
    "tests/integrity/jsontext",
    "tests/integrity/printed",
    "tests/integrity/restoring",
    "tests/integrity/scrubbing",
    "tests/proxy/gateway",
    "tests/proxy/pipeline",
]

_LEAST_KILLED = 0.9
_KILLED = ("killed", "timeout")


def prepare() -> None:
    named = [*TESTS, *(pattern for patterns in AREAS.values() for pattern in patterns)]
    if stale := [pattern for pattern in named if not any(ROOT.glob(pattern))]:
        sys.exit(f"no file matches {', '.join(stale)}")
    shutil.rmtree(FOLDER, ignore_errors=True)
    without_caches = shutil.ignore_patterns("__pycache__")
    for package in ("integrity", "proxy", "ab_runs", "cli"):
        shutil.copytree(ROOT / package, FOLDER / "hopdiff" / package, ignore=without_caches)
    shutil.copytree(ROOT / "tests", FOLDER / "tests", ignore=without_caches)
    patterns = [f"hopdiff/{pattern}" for patterns in AREAS.values() for pattern in patterns]
    (FOLDER / "pyproject.toml").write_text(
        (ROOT / "pyproject.toml").read_text()
        + '\n[tool.mutmut]\nsource_paths = ["hopdiff"]\nuse_git_change_detection = false\n'
        + f"only_mutate = {json.dumps(patterns)}\n"
        + f"pytest_add_cli_args_test_selection = {json.dumps(TESTS)}\n"
    )


def mutmut(*arguments: str) -> subprocess.CompletedProcess[str]:
    program = Path(sys.executable).with_name("mutmut")
    return subprocess.run([program, *arguments], cwd=FOLDER, capture_output=True, text=True)


def statuses() -> dict[str, str]:
    lines = mutmut("results", "--all", "true").stdout.splitlines()
    return dict(line.strip().split(": ") for line in lines if "__mutmut_" in line)


def area_of(mutant: str) -> str:
    module = "/".join(mutant.split(".")[1:-1])
    file = f"{module}/__init__.py" if (ROOT / module).is_dir() else f"{module}.py"
    return next(area for area, globs in AREAS.items() if any(fnmatch(file, g) for g in globs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    prepare()
    # mutmut has no command that only lists mutants. This one writes them all, and runs none.
    generated = mutmut("run", "nothing")
    if not (mutants := sorted(statuses())):
        sys.exit(generated.stdout[-3000:] + generated.stderr[-3000:])
    sample = random.Random(options.seed).sample(mutants, min(options.sample, len(mutants)))
    if (ran := mutmut("run", *sample)).returncode:
        sys.exit(ran.stdout[-3000:] + ran.stderr[-3000:])

    found = statuses()
    survivors = sorted(mutant for mutant in sample if found[mutant] not in _KILLED)
    for mutant in survivors:
        print(mutmut("show", mutant).stdout)
    tried, survived = Counter(map(area_of, sample)), Counter(map(area_of, survivors))
    for area in AREAS:
        print(f"{area}: {tried[area] - survived[area]} of {tried[area]} killed")
    killed, timeouts = len(sample) - len(survivors), [found[m] for m in sample].count("timeout")
    print(
        f"{killed} of {len(sample)} killed ({timeouts} by a timeout), from {len(mutants):,} mutants"
    )
    sys.exit(killed < _LEAST_KILLED * len(sample))


if __name__ == "__main__":
    main()
