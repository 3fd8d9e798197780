"""Old reviews are converted. Release e5e0e6e wrote `released/v1-*`, and 9ded02c those with v2.

The classes here are those of the first, whose fingerprint was a digest of their `repr`.
"""

import hashlib
import json
import shutil
from collections import namedtuple
from pathlib import Path

import click
import pytest

from support.commands import hopdiff_here
from support.experiments import ctrl_c_at_save, on_a_read_only
from support.reviews import sign_offs

Target = namedtuple("Target", "base_url model api api_key_env sampling stream schema")
Excerpt = namedtuple("Excerpt", "file first_line text scope")
Job = namedtuple("Job", "target excerpts lenses match verifier_model conventions")


def survivor(claim, verification, sign_off):
    place = {"file": "a.js", "line": 3}
    said = {"quote": "  use(x);", "claim": claim, "category": "bugs", "severity": "high"}
    ruled = {"accepted": True, "match": "exact", "reason": "the quote is at line 3, not 9"}
    return {
        "finding": place | said | {"missing": None, "reasoning": None},
        "ruling": place | ruled | {"fabricated": False, "last_line": 3, "source_line": "  use(x);"},
        "verification": verification,
        "sign_off": sign_off,
    }


FINDINGS = [
    survivor("x may be null", "kept", "rejected"),
    survivor("A null would be dereferenced", "kept", "unsigned"),
    survivor("It is slow", "unverified", "unsigned"),
    survivor("Nothing awaits it", "kept", "accepted"),
]
DROP = {"stage": "verifier", "reason": "No.", "finding": survivor("Odd", "", "")["finding"]}


@pytest.fixture
def save(project):
    texts = {name: (project.root / name).read_text()[:-1] for name in ("a.js", "b.js")}
    excerpts = [Excerpt(n, 1, text, range(1, text.count("\n") + 2)) for n, text in texts.items()]
    target = Target(project.model[1], "m", "openai-chat", "OPENAI_API_KEY", {}, False, False)
    job = Job(target, excerpts, ("bugs",), "trimmed", "m", "")
    state = {"version": 1, "fingerprint": hashlib.sha256(repr(job).encode()).hexdigest()}

    def with_failures(*failures):
        project.out.mkdir()
        lists = {"findings": FINDINGS, "dropped": [DROP], "failures": failures}
        (project.out / "review.json").write_text(json.dumps(state | lists))

    return with_failures


async def test_it_opens_whole_and_resumes_without_a_call(project, upstream, save):
    save()
    for _ in range(2):
        result = await project.review(".", "--verify")
        assert (result.json["findings"], result.json["dropped"]) == (FINDINGS, [DROP])
    assert (upstream.received, project.state()["version"]) == ([], 2)


async def test_only_its_failed_drafts_are_redone(project, save):
    save("b.js:1, bugs: status 500")
    result = await project.review(".", "--verify")
    assert (project.drafted, result.json["findings"][:4]) == (["b.js"], FINDINGS)


async def test_it_still_resumes_after_a_run_on_other_paths(project, save):
    save()
    await project.review("b.js")
    result = await project.review(".", "--verify")
    assert (project.drafted, result.json["findings"][:4]) == ([], FINDINGS)


async def test_its_sign_offs_outlast_a_change_to_the_file(project, save):
    save()
    project.write("a.js", "// New.\n" + (project.root / "a.js").read_text())
    result = await project.review("a.js")
    assert sign_offs(result) == [("x may be null", "rejected"), ("Nothing awaits it", "accepted")]
    assert result.json["dropped"] == [DROP | {"earlier": True}]


AS_RELEASED = """review a.js b.js --lens bugs --verify --json
    --base-url http://127.0.0.1:18471/v1 --model reviewer""".split()


def released(name, project):
    shutil.copytree(Path(__file__).with_name("released") / name, project.out)
    state = project.state()
    for found in state["findings"]:
        found.pop("anchor", None)
    return state


@pytest.mark.parametrize("interrupted_at", [None, 1, 2])
@pytest.mark.parametrize("name", ["v1-finished", "v1-then-v2", "v2-finished"])
def test_what_a_release_saved_loses_nothing(project, name, interrupted_at):
    old = released(name, project)
    if interrupted_at:
        with ctrl_c_at_save(interrupted_at), pytest.raises(click.Abort):
            hopdiff_here(*AS_RELEASED)
    for _ in range(2):
        shown = hopdiff_here(*AS_RELEASED).json
        assert (shown["findings"], shown["dropped"]) == (old["findings"], old["dropped"])
    assert (shown["version"], shown["failures"], project.state()["version"]) == (2, [], 2)
    assert '"anchor": null' not in (project.out / "review.json").read_text()


def test_a_read_only_review_reports_what_it_has(project):
    old = released("v1-unfinished", project)
    result = on_a_read_only(project.out, *AS_RELEASED)
    assert (result.code, result.json["findings"]) == (1, old["findings"])
    assert result.json["failures"] == ["b.js:1, bugs: the review's folder is read-only"]


async def test_a_sign_off_on_numbered_lines_moves_with_them(project):
    signed = [
        s for s in released("v1-finished", project)["findings"] if s["sign_off"] != "unsigned"
    ]
    project.write("a.js", "// New.\n" + (project.root / "a.js").read_text())
    moved = (await project.review("a.js")).json["findings"]
    assert any(s["finding"]["quote"].startswith("2: ") for s in signed)
    assert [(s["sign_off"], s["finding"]["line"] - 1) for s in moved] == [
        (s["sign_off"], s["finding"]["line"]) for s in signed
    ]
