import json
import re

import pytest

from hopdiff.integrity.dialects.registry import MAIN_ENDPOINTS
from hopdiff.proxy.http.refusals import Refusal, as_refusal
from support.bodies import APIS


@pytest.mark.parametrize(("api", "status"), list(zip(APIS, [400, 400, 424, 400], strict=True)))
def test_a_refusal_has_the_status_that_the_apis_clients_do_not_retry(api, status):
    answer = Refusal("signed-body", "why").answer(MAIN_ENDPOINTS[api])
    assert (answer.status, json.loads(answer.body)["error"]["message"]) == (status, "hopdiff: why")
    assert (answer.headers["X-Hopdiff-Refused"], answer.headers["x-should-retry"]) == (
        "signed-body",
        "false",
    )


@pytest.mark.parametrize("status", [413, 500, 502, 503, 504])
def test_only_a_failure_that_may_pass_may_be_retried(status):
    refusal = Refusal("x", "why", status)
    assert ("x-should-retry" in refusal.answer(None).headers, refusal.is_failure) == (
        status < 502,
        status >= 500,
    )


def test_a_bug_becomes_a_refusal_that_gives_its_place_and_not_its_message():
    with pytest.raises(KeyError) as bug:
        {}["Zephyrine"]
    refusal = as_refusal(bug.value)
    assert (refusal.reason, refusal.answer(None).status) == ("internal-error", 500)
    assert re.search(r"KeyError in test_a_bug\w+, line \d+$", refusal.message)
    assert as_refusal(refusal) is refusal
