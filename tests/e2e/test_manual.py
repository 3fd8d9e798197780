"""The README and docs/ are run, and held against the code."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import msgspec
import openai
import pytest

from hopdiff.ab_runs.experiment.planning import load_experiment
from hopdiff.ab_runs.experiment.run_folder import Plan, Trial
from hopdiff.ab_runs.experiment.spec import MEASURES, ArmSpec, CaseSpec, Decision, Spec
from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import ROOT
from support.commands import every_command, hopdiff, service
from support.proxies import free_port

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


async def test_the_readmes_commands_in_order(tmp_path, upstream, monkeypatch):
    """The providers are replaced by a local one, and the port by a free one."""
    port = str(free_port())
    demo, _, serve, export, blame, init, run = (
        [word.replace("8787", port) for word in words] for words in commands(PAGES[0])
    )
    assert demo == ["make", "demo"]
    serve += ["--config", "config.example.toml"]  # The default routes lead to real providers.
    (diff,) = map(shlex.split, re.findall(r"(?m)^\$ (.*)", PAGES[0].read_text("utf-8")))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    config = (ROOT / "config.example.toml").read_text().replace("8787", port)
    (tmp_path / "config.example.toml").write_text(re.sub(r'https://[^"\s]+', upstream.url, config))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*export[1].split("="))
    upstream.reply = lambda _: ScriptedReply('{"line": 4, "quote": "if (item.skip) ;"}')

    async with service(*serve[1:]), openai.AsyncOpenAI(api_key="dummy") as client:
        question = {"role": "user", "content": "Zephyrine asks what is wrong."}
        await client.chat.completions.create(model="m", messages=[question])
    assert re.fullmatch(
        r"NAME\w{10} asks what is wrong\.", upstream.last.json["messages"][0]["content"]
    )

    alert = await hopdiff(*diff[1:])
    pasted = blocks(PAGES[0], "console")[-1].partition("\n")[2].removesuffix("…\n")
    assert (alert.code, alert.out[: len(pasted)]) == (1, pasted)
    assert "upstream" in (await hopdiff(*blame[1:])).out

    assert (await hopdiff(*init[1:])).code == 0
    spec = tmp_path / "experiment.toml"
    direct = spec.read_text().replace("127.0.0.1:9000", f"localhost:{urlsplit(upstream.url).port}")
    spec.write_text(re.sub(r"http://127.0.0.1:\d+", upstream.url, direct))
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    assert (await hopdiff(*run[1:])).code == 0
    assert (tmp_path / "runs/first/report.md").read_text().startswith("**The model")
    assert "--out runs/2" in (await hopdiff(*init[1:], "other.toml")).out


async def test_the_python_page_runs():
    snippets = blocks(ROOT / "docs/python.md", "python")
    assert snippets
    for snippet in snippets:
        command = [sys.executable, "-c", snippet]
        await asyncio.to_thread(subprocess.run, command, cwd=ROOT, check=True, timeout=60)


@each_page
def test_commands_and_flags_exist(page):
    known, makefile = dict(every_command()), (ROOT / "Makefile").read_text()
    inline = re.findall(r"`((?:hopdiff|make) [a-z][^`]*)`", page.read_text("utf-8"))
    for program, *words in commands(page) + [line.split() for line in inline]:
        if program == "make":
            assert f"\n{words[0]}:" in makefile
        elif program == "hopdiff":
            command = known.get(tuple(words[:2])) or known[tuple(words[:1])]
            own = words[: words.index("--")] if "--" in words else words
            flags = {flag for p in command.params for flag in p.opts + p.secondary_opts}
            assert {word for word in own if word.startswith("--")} <= flags | {"--help"}


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert all(f"({page.relative_to(ROOT)})" in PAGES[0].read_text("utf-8") for page in PAGES[1:])


def names(kind):
    return {field.encode_name for field in msgspec.structs.fields(kind)}


EXPERIMENTS = (ROOT / "docs/experiments.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("heading", "settings"),
    [
        ("At the top", names(Spec) - {"case", "arm", "decision"}),
        ("`[[case]]`", names(CaseSpec)),
        ("`[[arm]]`", names(ArmSpec)),
    ],
)
def test_the_spec_reference_names_every_setting_and_no_other(heading, settings):
    section = EXPERIMENTS.partition(f"### {heading}\n")[2].partition("\n#")[0]
    before_colons = " ".join(re.findall(r"(?m)^- (.*?):", section))
    assert set(re.findall(r"`(\w+)`", before_colons)) == settings


def test_decision_rules_and_a_runs_folder_are_described():
    rules = EXPERIMENTS.partition("## Decision rules")[2].partition("\n## ")[0]
    folder = EXPERIMENTS.partition("## A run's folder")[2]
    assert names(Decision).union(*MEASURES.values()) <= set(re.findall(r"[\w.-]+", rules))
    assert names(Plan) | names(Trial) <= set(re.findall(r"`(\w+)`", folder))


@pytest.mark.parametrize("spec", sorted((ROOT / "examples").glob("*.toml")), ids=os.path.basename)
def test_the_example_specs_load(spec):
    assert load_experiment(spec).cases
