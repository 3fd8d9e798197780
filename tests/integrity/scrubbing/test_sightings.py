import pytest

from hopdiff.integrity.dialects.registry import find_endpoint
from hopdiff.integrity.rules.rule import Rule
from hopdiff.integrity.rules.words import Words
from hopdiff.integrity.scrubbing.body import Scrubber
from hopdiff.integrity.scrubbing.sightings import Sources
from support.bodies import APIS, PATHS, ask, encode
from support.tool_turns import tool_turn

RULES = [Rule("clients", Words(["Zephyrine"]), "[NAME]")]


def sources(body, api="openai-chat", **options):
    endpoint = find_endpoint(PATHS[api])
    found = Sources(endpoint, encode(body), RULES, **options)
    sent_on = Scrubber(RULES).scrub(encode(body), endpoint).sent_on
    return [found.of(sighting.pointer, sighting.line) for sighting in sent_on]


@pytest.mark.parametrize("api", APIS)
def test_a_result_is_named_by_the_call_that_it_answers(api):
    assert sources(tool_turn(api, "Zephyrine"), api) == ["the result of read(conf/.env), id c1"]


def test_without_excerpts_neither_a_file_nor_a_command_is_named():
    body = tool_turn("openai-chat", "Zephyrine")
    assert sources(body, may_quote=False) == ["the result of read, id c1"]


def test_a_command_is_named_without_its_matches_and_keys():
    body = tool_turn("openai-chat", "", {"command": "notify Zephyrine\n--as my-own-k3y"})
    assert sources(body, keys=["my-own-k3y"]) == [
        "the call of read(notify [NAME] --as [SECRET]), id c1"
    ]


def test_calls_with_no_id_are_answered_in_their_order():
    calls = [{"functionCall": {"name": "read", "args": {"path": name}}} for name in "ab"]
    results = [
        {"functionResponse": {"name": "read", "response": {"output": text}}}
        for text in ("Fine.", "Zephyrine")
    ]
    body = {"contents": [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]}
    assert sources(body, "gemini") == ["the result of read(b)"]


ATTACHED = [{"text": "\nContent from @a/b.txt:\n"}, {"text": "Zephyrine"}]
DOCUMENT = {"type": "document", "title": "a/b.txt", "source": {"type": "text", "data": "Zephyrine"}}


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("openai-chat", ask("c.py\n```\nx\n```\n\na/b.txt\n```\nx = Zephyrine\n```")),
        ("openai-chat", ask('<file path="a/b.txt">\nx = Zephyrine\n</file>')),
        ("gemini", {"contents": [{"parts": ATTACHED}]}),
        ("anthropic-messages", {"messages": [{"role": "user", "content": [DOCUMENT]}]}),
    ],
)
def test_an_attached_file_is_named(api, body):
    assert sources(body, api) == ["the file a/b.txt"]


@pytest.mark.parametrize(
    ("body", "source"),
    [
        (ask("Look at this.\n```\nx = Zephyrine\n```"), "a user's message"),
        (
            {
                "tools": [
                    {"type": "function", "function": {"name": "f", "description": "Zephyrine"}}
                ]
            },
            "the definition of the tool f",
        ),
        (ask("Hi.", metadata={"for": "Zephyrine"}), None),
    ],
)
def test_other_places(body, source):
    assert sources(body) == [source]
