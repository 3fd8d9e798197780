"""Small files, replies that quote them, and the quote watch with no sockets."""

import json
from collections import namedtuple
from types import SimpleNamespace

import msgspec

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.evidence.suspicion import Evidence
from hopdiff.proxy.vocabulary import MISQUOTES

from .bodies import ask
from .flows import Rig

NOUNS = "order user photo invoice task ticket parcel refund review track song frame".split()


def loop(noun):
    return f"for (const {noun} of {noun}s) {{\n  if ({noun}.skip) continue;\n  use({noun});\n}}"


def fenced(code, lead="Look at this:"):
    return f"{lead}\n```\n{code}\n```"


def edit(old, new="pass"):
    return ScriptedReply("", (ScriptedCall("edit", {"old_string": old, "new_string": new}),))


class Misquoted(namedtuple("Misquoted", "damaged invented suspects learnt")):
    def __bool__(self):
        return any(self)

    @property
    def evidence(self):
        return msgspec.convert(self.learnt.get("quotes", {}), Evidence)


class Watch:
    def __init__(self, settings="", route=""):
        self.rig = Rig(settings, route)

    def exchange(self, request, reply, **options):
        request = ask(request) if isinstance(request, str) else request
        reply = ScriptedReply(reply) if isinstance(reply, str) else reply
        answer = json.loads(reply.body("openai-chat"))
        exchange = self.rig.checked(self.rig.exchange(request, answer, **options))
        news = [alert for alert in exchange.alerts if not alert.is_repeat]
        found = (
            tuple(SimpleNamespace(**{**a.fields, **a.excerpts}) for a in news if a.event == event)
            for event in MISQUOTES
        )
        return SimpleNamespace(echoed=exchange.echoed, quotes=Misquoted(*found, exchange.learnt))

    def suspects(self, source, quoted, nouns=NOUNS, model="m"):
        """Each noun has a conversation. This gives each suspect with the number that it took."""
        return [
            (suspect.lost, suspect.instead, number)
            for number, noun in enumerate(nouns, start=1)
            for suspect in self.exchange(
                ask(fenced(source(noun))) | {"model": model}, quoted(noun)
            ).quotes.suspects
        ]
