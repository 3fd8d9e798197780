"""`probe --exchange` on real Ollama and llama.cpp, with a small real model."""

import pytest
from gateways.local_servers import OPEN_APIS, ask, history, llama, ollama  # noqa: F401

from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.writing import OfferedTool, Prompt, ToolUse
from hopdiff.proxy import start_proxy
from support.commands import hopdiff_here
from support.counted import prose

TOOL = OfferedTool("tide", "Say when the tide is <high> & when it is low.", {"type": "object"})
USE = ToolUse("tide", {"port": "Whitby harbour"}, '{"high": "06:10", "low": "12:25"}')


@pytest.fixture
def probed(tmp_path):
    config = tmp_path / "hopdiff.toml"
    config.write_text(f'[ledger]\nstore = "{tmp_path / "ledger.db"}"\n')

    def probing(url, api, turns, tools=()):
        offered = DIALECTS[api].writer.request(Prompt(["Hi"], tools=tools)).get("tools")
        with start_proxy(url, config=config) as proxy:
            ask(proxy.url, api, turns, **({"tools": offered} if tools else {}))
        exchange = next(e["exchange"] for e in proxy.events if e["event"] == "exchange")
        result = hopdiff_here("probe", "--exchange", exchange[:8], "--config", config, "--json")
        print(api, result.out)
        return result.code, result.json, [change["kind"] for change in result.json["changes"]]

    return probing


def test_ollama_shows_the_messages_that_it_dropped(ollama, probed):  # noqa: F811
    with ollama(512) as url:
        for api in ["ollama", *OPEN_APIS]:
            code, view, kinds = probed(url, api, history(9, 120))
            assert (code, view["server"], view["window"]) == (1, "Ollama", 512)
            assert kinds == ["message dropped"] * 6
            assert [c["before"].split()[0] for c in view["changes"]] == [
                f"Pier{number}x" for number in range(2, 8)
            ]
            assert [(a["event"], a["again"]) for a in view["alerts"]] == [("context.lost", True)]
            assert probed(url, api, history(3, 20), [TOOL])[::2] == (0, [])


def test_ollama_shows_a_call_that_its_template_omits_and_a_late_cut(ollama, probed):  # noqa: F811
    with ollama(512) as url:
        assert probed(url, "ollama", ["When?", USE], [TOOL])[::2] == (1, ["tool call dropped"])
        kinds = probed(url, "ollama", [prose(700)])[2]
    assert kinds == ["prompt cut after rendering, to 512 tokens"]


@pytest.mark.parametrize("api", OPEN_APIS)
def test_llama_cpp_shows_that_the_models_template_has_no_tools(llama, probed, api):  # noqa: F811
    code, view, kinds = probed(llama, api, history(3, 20))
    assert (code, view["server"], view["window"], kinds) == (0, "llama.cpp", 512, [])
    code, _, kinds = probed(llama, api, ["When?", USE], [TOOL])
    assert (code, kinds) == (1, ["tool dropped", "tool call dropped"])
