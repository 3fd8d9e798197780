"""Exchanges whose replies report the token counts that a test chooses."""

import json

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.registry import DIALECTS
from hopdiff.integrity.dialects.writing import Prompt

from .transcripts import request_for

ANSWER = "That is noted, and I will keep it in mind."


def prose(words, topic="berth"):
    """A text of about that many words, and as many tokens."""
    return f"The {topic} gate closes at dusk and opens at dawn\n" * (words // 10)


def counted(rig, texts, tokens, api="openai-chat", system="", request=(), reply=(), name="talk"):
    """The user says each of the texts in turn. Return the alerts of the last turn, repeats too."""
    turns = [turn for text in texts for turn in (text, ANSWER)][:-1]
    body = request_for(Prompt(turns, system), api, "m") | dict(request)
    answer = json.loads(ScriptedReply(ANSWER, model="m", input_tokens=tokens).body(api))
    return alerts_of(rig, body, answer | dict(reply), api, name)


def alerts_of(rig, body, reply, api="openai-chat", name="talk"):
    path, headers = DIALECTS[api].writer.path("m", False), {"X-Hopdiff-Conversation": name}
    return rig.checked(rig.exchange(body, reply, path, headers)).alerts


def events(alerts):
    return [alert.event for alert in alerts]


def conversation(rig, words, counts, **options):
    """Each turn adds that many words. Return the events of each."""
    texts = [prose(words, f"pier{turn}") for turn in range(len(counts))]
    return [
        events(counted(rig, texts[: n + 1], count, **options)) for n, count in enumerate(counts)
    ]
