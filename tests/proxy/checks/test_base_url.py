import pytest

from hopdiff.proxy.config.settings import RouteSettings
from hopdiff.proxy.routes import Route
from support.bodies import ask
from support.flows import CHAT, Rig

PREFIXED, DEPLOYED = "/openai" + CHAT, "/openai/deployments/tiny/chat/completions"


def error(message, **more):
    return {"error": {"message": message, **more}}


def hints(rig, path, reply):
    exchange = rig.exchange(ask("Hi") | {"model": "tiny-1.5"}, reply, path, status=404)
    return [alert.message for alert in rig.checked(exchange).alerts]


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (PREFIXED, error("No such model.", code="model_not_found")),
        (DEPLOYED, error("No such deployment.", code="DeploymentNotFound")),
        ("/chat/completions", error("No such model.")),
        ("/chat/completions", {"object": "error", "message": "There is no tiny-1.5."}),
        ("/openai/v1/responses/compact", error("Unknown URL: /openai/v1/responses/compact")),
        ("/v1/v1beta/chat/completions", error("No such model.")),
    ],
)
def test_a_404_that_shows_no_wrong_base_url_gets_no_hint(path, reply):
    assert hints(Rig(), path, reply) == []


@pytest.mark.parametrize(
    ("path", "reply", "hint"),
    [
        (PREFIXED, error(f"Invalid URL (POST {PREFIXED})"), "/openai was sent on"),
        (PREFIXED, b"<html>Not Found</html>", "/openai was sent on"),
        ("/openai/chat/completions", error("Unknown URL: /openai/chat/completions"), "missing"),
        ("/chat/completions", {"detail": "Not Found"}, "missing"),
        ("/v1" + CHAT, error("Not Found"), "doubled"),
    ],
)
def test_a_path_that_the_upstream_does_not_know_gets_its_hint(path, reply, hint):
    (message,) = hints(Rig(), path, reply)
    assert hint in message


def test_a_prefix_that_the_route_itself_adds_is_meant():
    rig = Rig()
    rig.route = Route(RouteSettings(upstream="http://127.0.0.1:9/openai"))
    assert hints(rig, PREFIXED, b"") == []
