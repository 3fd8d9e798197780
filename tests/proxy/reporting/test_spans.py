import pytest
from msgspec.structs import replace

from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.proxy.alerts import Alert
from hopdiff.proxy.reporting.tracing.spans import events_of, known_part
from support.bodies import ask
from support.flows import Rig
from support.proxies import NAMES


@pytest.mark.parametrize(
    ("api", "kept", "cut"),
    [
        ("openai-chat", "/messages/2/content/0/text", ""),
        ("openai-chat", "", "/quokka/0"),
        ("openai-chat", "/messages", "/5550123456/content"),
        ("openai-chat", "/tools/0/function/parameters/properties", "/quokka/description"),
        ("anthropic-messages", "/messages/1/content/0", "/input/quokka"),
        ("gemini", "/contents/0/parts/1/functionCall/args", "/1234"),
    ],
)
def test_a_pointer_stops_before_a_users_key(api, kept, cut):
    assert known_part(kept + cut, DIALECTS[api].request) == kept


def test_an_alerts_event_has_its_models_and_places_and_no_text():
    rig = Rig(NAMES)
    lost = {"first": "/messages/1", "last": "/messages/4/quokka", "description": "messages 2 to 5"}
    fields = {"asked": "m", "answered": "Zephyrine", "before": None, "lost": lost}
    fields["pointer"] = "/choices/0/message/content"
    alert = Alert("any", "said", fields, {"excerpt": "quokka"}, time="2027-01-01T00:00:00Z")
    ((_, shown, _),) = events_of(replace(rig.exchange(ask("Hi")), alerts=[alert]), rig.rules)
    assert {name.removeprefix("hopdiff."): value for name, value in shown.items()} == {
        "level": "warning",
        "repeat": False,
        "asked": "m",
        "pointer": "/choices/0/message/content",
        "lost.first": "/messages/1",
        "lost.last": "/messages/4",
    }
