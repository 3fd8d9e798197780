import json

import pytest
from msgspec.structs import replace

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.writing import OfferedTool, Prompt
from hopdiff.proxy.checks.seen import Remembered
from hopdiff.proxy.checks.worker import checked
from support.counted import ANSWER, prose
from support.flows import Rig
from support.proxies import NAMES
from support.transcripts import request_for

CHAT, MESSAGES = "openai-chat", "anthropic-messages"
RULES = prose(3_000)
TOOLS = [OfferedTool(name, "It looks.", {"type": "object"}) for name in ("read", "grep")]
PROMPT = 5_000
USAGES = {
    CHAT: lambda read, _: {
        "usage": {"prompt_tokens": PROMPT, "prompt_tokens_details": {"cached_tokens": read}}
    },
    "openai-responses": lambda read, _: {
        "usage": {"input_tokens": PROMPT, "input_tokens_details": {"cached_tokens": read}}
    },
    MESSAGES: lambda read, written: {
        "usage": {
            "input_tokens": PROMPT - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }
    },
    "bedrock-converse": lambda read, _: {
        "usage": {"inputTokens": PROMPT - read, "cacheReadInputTokens": read}
    },
    "gemini": lambda read, _: {
        "usageMetadata": {"promptTokenCount": PROMPT, "cachedContentTokenCount": read or None}
    },
    "gemini-interactions": lambda read, _: {
        "usage": {"total_input_tokens": PROMPT, "total_cached_tokens": read}
    },
}


class Talk:
    """Each call is one more turn. It returns the cause and the pointer of a lost cache."""

    def __init__(self, api=CHAT, rig=None, name="talk"):
        self.api, self.rig, self.name, self.turns, self.clock = api, rig or Rig(), name, [], 1_000
        self.check = self.rig.checked

    def __call__(self, read, written=0, system=RULES, tools=TOOLS, wait=1, reply=(), **request):
        self.turns += [f"What about pier {len(self.turns)}?", ANSWER]
        body = request_for(Prompt(self.turns[:-1], str(system), tools), self.api, "m") | request
        body |= {} if isinstance(system, str) else {"system": system}
        answer = json.loads(ScriptedReply(ANSWER, model="m").body(self.api))
        answer |= USAGES[self.api](read, written) | dict(reply)
        path = DIALECTS[self.api].writer.path("m", False)
        exchange = self.rig.exchange(body, answer, path, {"X-Hopdiff-Conversation": self.name})
        self.clock += wait
        self.last = self.check(replace(exchange, started=self.clock))
        self.alerts = [alert for alert in self.last.alerts if alert.event == "cache.lost"]
        return next(((a.fields["cause"], a.fields["pointer"]) for a in self.alerts), None)


def blocks(*texts, **mark):
    *plain, last = [{"type": "text", "text": text} for text in texts]
    return [*plain, last | {"cache_control": {"type": "ephemeral", **mark}}]


def billed(number):
    return blocks(f"x-anthropic-billing-header: cch={number};", RULES)


@pytest.mark.parametrize("api", USAGES)
@pytest.mark.parametrize(
    ("change", "cause", "part"),
    [
        ({"system": f"It is 10:02.\n{RULES}"}, "client", "the system text"),
        ({"tools": TOOLS[::-1]}, "client", "the tools"),
        ({"tools": TOOLS[:1]}, "client", "the tools"),
        ({}, "upstream", "beyond the last tap"),
    ],
)
def test_a_lost_cache_is_named_in_every_api(api, change, cause, part):
    talk = Talk(api)
    assert [talk(0), talk(4_000), talk(0, **change)[0]] == [None, None, cause]
    assert part in talk.alerts[0].message
    assert talk.alerts[0].fields["tokens"] == 4_000


@pytest.mark.parametrize(
    ("api", "before", "after", "pointer"),
    [
        (CHAT, {"reasoning_effort": "low"}, {"reasoning_effort": "high"}, "/reasoning_effort"),
        (CHAT, {}, {"tool_choice": "required"}, "/tool_choice"),
        (CHAT, {"prompt_cache_key": "a"}, {}, "/prompt_cache_key"),
        (CHAT, {"prompt_cache_key": "a"}, {"prompt_cache_key": "b"}, "/prompt_cache_key"),
        (MESSAGES, {}, {"thinking": {"type": "adaptive"}}, "/thinking"),
        (MESSAGES, {"system": blocks(RULES)}, {}, "/system/0"),
        (MESSAGES, {"system": billed(1)}, {"system": billed(2)}, "/system/0/text"),
        ("gemini", {"cachedContent": "cachedContents/a"}, {}, "/cachedContent"),
    ],
)
def test_a_setting_is_a_place(api, before, after, pointer):
    talk = Talk(api)
    assert [talk(4_000, **before), talk(0, **after)] == [None, ("client", pointer)]


def test_a_cache_that_is_written_and_never_read_is_logged_once():
    talk = Talk(MESSAGES)
    said = [talk(0, 4_900, blocks(RULES)) for _ in range(3)]
    assert said == [None, ("upstream", None), ("upstream", None)]
    assert len(talk.rig.logged("cache.lost")) == 1


def test_a_billing_line_that_the_route_skips_is_not_blamed():
    talk = Talk(MESSAGES)
    said = [talk(0, 4_900, billed(1)), talk(4_900, 0, billed(2)), talk(0, 4_900, billed(3))]
    assert said == [None, None, ("upstream", None)]


@pytest.mark.parametrize("field", ["provider", "model"])
def test_another_provider_has_another_cache(field):
    talk = Talk()
    talk(4_000, reply={field: "north"})
    assert talk(0, reply={field: "south"}) == ("provider-switch", None)


@pytest.mark.parametrize(
    ("mark", "wait", "is_lost"),
    [
        ({}, 290, True),
        ({}, 310, False),
        ({"ttl": "1h"}, 3_000, True),
        ({"ttl": "1h"}, 4_000, False),
    ],
)
def test_an_expired_cache_is_no_alert(mark, wait, is_lost):
    talk, system = Talk(MESSAGES), blocks(RULES, **mark)
    talk(0, 4_900, system)
    assert bool(talk(0, 4_900, system, wait=wait)) is is_lost


@pytest.mark.parametrize(
    "times", [(1_000, 1_400), ("2026-03-01T10:00:00Z", "2026-03-01T10:09:00Z")]
)
def test_a_gap_in_the_replies_clock_counts(times):
    talk = Talk()
    assert [talk(4_000, reply={"created": times[0]}), talk(0, reply={"created": times[1]})] == [
        None
    ] * 2


def test_a_route_that_misses_at_random_needs_a_run_of_misses():
    talk = Talk()
    reads = [4_000, 0, 4_000, 0, 4_000, 0, 0, 0, 0]
    assert [turn for turn, read in enumerate(reads) if talk(read)] == [1, 8]


def test_a_part_is_lost_only_by_an_early_change():
    talk = Talk()
    said = [talk(4_000), talk(1_000), talk(4_000), talk(1_000, system=f"{RULES} Now.")]
    assert said == [None, None, None, ("client", "/messages/0/content")]


@pytest.mark.parametrize(
    "history", [[], ["In short: the piers are shut.", ANSWER]], ids=["anew", "summed up"]
)
def test_a_compaction_is_no_loss(history):
    talk = Talk()
    talk(0), talk(4_000), talk(4_000)
    talk.turns = history
    assert talk(0) is None


def test_a_retry_another_model_a_subagent_and_a_small_prompt_are_no_loss():
    talks = retry, other, parent, small = [Talk() for _ in range(4)]
    assert not any(talk(4_000) for talk in talks)
    retry.turns, parent.turns = [], ["Search the docs.", "I will search them, one after another."]
    assert retry(0) is other(0, model="n") is parent(0, system=prose(3_000, "dock")) is None
    assert small(0, reply={"usage": {"prompt_tokens": 3_900}}) is None


def test_that_a_route_caches_is_known_after_a_restart():
    first, unknown, resumed = Talk(), Talk(), Talk()
    first(4_000)
    remembered = Remembered([], resumed.rig.config.limits)
    remembered.resume(first.last.subject, json.loads(json.dumps(first.last.learnt)))
    resumed.check = lambda exchange: checked(exchange, remembered, resumed.rig.alerts)
    for talk, said in [(unknown, None), (resumed, ("client", "/messages/0/content"))]:
        assert [talk(0, system=f"10:0{n} {RULES}") for n in range(2)] == [None, said]


def test_a_rule_that_edits_what_it_had_left_is_hopdiffs_doing():
    talk = Talk(rig=Rig(NAMES))
    talk(4_000, system=f"Ask Bob. {RULES}")
    assert talk(0, system=f"Ask Zephyrine. {RULES}")[0] == "client"

    talk, system = Talk(), f"Ask Zephyrine. {RULES}"
    remembered = Remembered((ruled := Rig(NAMES)).rules, ruled.config.limits)
    talk.check = lambda exchange: checked(exchange, remembered, ruled.alerts)
    talk(4_000, system=system)
    talk.rig = ruled
    assert talk(0, system=system) == ("hopdiff", "/messages/0/content")


def test_a_drill_is_hopdiffs_doing():
    talk = Talk(rig=Rig(route='faults = [{ kind = "drop-message", index = -4 }]'))
    talk(0), talk(4_000), talk(4_000)
    assert talk(0)[0] == "hopdiff"


def test_another_field_called_cache_key_is_no_place():
    talk = Talk()
    talk(4_000, metadata={"cache_key": "a"})
    assert talk(0, metadata={"cache_key": "b"}) == ("upstream", None)


def test_a_history_that_the_upstream_keeps_still_has_its_instructions():
    talk = Talk("openai-responses")
    talk(4_000, reply={"id": "resp_1"})
    kept = {"input": "And then?", "previous_response_id": "resp_1"}
    assert talk(0, system=f"It is 10:02. {RULES}", **kept) == ("client", "/instructions")


def test_a_reminder_that_moves_after_what_was_cached_is_not_blamed():
    talk, reminder = Talk(), {"role": "system", "content": "Answer in one line, please."}
    first = [{"role": "system", "content": RULES}, {"role": "user", "content": "When?"}]
    more = [{"role": "assistant", "content": ANSWER}, {"role": "user", "content": "And then?"}]
    talk(4_000, messages=[*first, reminder])
    assert talk(0, messages=[*first, *more, reminder]) == ("upstream", None)
