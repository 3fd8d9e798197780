import re

import pytest

from hopdiff.ab_runs.calls.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.integrity.diff.allowances import Allowances
from hopdiff.integrity.diff.examination import examine
from support.translations import CHAT, MESSAGES, completion, found, message

USAGE = {"input_tokens": 5, "cache_read_input_tokens": 10, "output_tokens": 2}
COUNTS = {"prompt_tokens": 15, "completion_tokens": 2}
CACHED = {"prompt_tokens_details": {"cached_tokens": 10}}


@pytest.mark.parametrize(
    ("usage", "kind"),
    [
        (COUNTS | CACHED, None),
        (COUNTS, "cached tokens changed"),
        (COUNTS | CACHED | {"prompt_tokens": 5}, "input tokens changed"),
        (COUNTS | CACHED | {"completion_tokens": None}, "output tokens changed"),
        (None, "usage dropped"),
    ],
)
def test_usage_is_compared_by_what_it_counts(usage, kind):
    changes = found(message(usage=USAGE), completion(usage=usage), direction="response")
    assert changes == ([f"altered: {kind} at /usage"] if kind else [])


def test_within_one_api_a_changed_count_is_one_change():
    replies = message(usage=USAGE), message(usage=USAGE | {"output_tokens": 3})
    assert found(*replies, (MESSAGES, MESSAGES), "response") == [
        "altered: setting changed at /usage/output_tokens"
    ]


@pytest.mark.parametrize(
    ("has_asked", "verdict"), [(True, "altered"), (None, "altered"), (False, "equivalent")]
)
def test_a_chat_stream_owes_its_usage_only_to_a_client_that_asked(has_asked, verdict):
    sent, endpoints = b"".join(ScriptedReply("Hi.").events(CHAT)), (MAIN_ENDPOINTS[CHAT],) * 2
    received = re.sub(rb', "usage": {.*?}', b"", sent)
    assert (
        examine(sent, received, endpoints, "response", Allowances(), has_asked).verdict == verdict
    )
