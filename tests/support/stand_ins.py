"""A rule that restores, and a model that answers with the stand-ins that it was given."""

import re

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity import Rule, StandIns, Words
from hopdiff.integrity.dialects.writing import ScriptedCall
from hopdiff.integrity.restoring.tokens import Tokens
from hopdiff.integrity.rules.stand_ins import CODE, StandIn

from .proxies import NAMES

RESTORING = NAMES + "restore = true\n"
KIND = StandIns("name", b"k" * 32)


def restoring_rule(*words, **options):
    return Rule("clients", Words(words or ["Zephyrine"]), stand_ins=KIND, **options)


def given(*values):
    """The stand-ins of a conversation with these values."""
    return {(token := KIND.token_for(v)): StandIn("clients", token, v) for v in values}


def tokens_of(stand_ins):
    return Tokens([KIND.label], stand_ins.get)


def tokens_in(body):
    return list(dict.fromkeys(re.findall(f"[A-Z]+{CODE}", body.decode())))


def acting_on(name, **options):
    """A reply that has the name in prose, in code, and in a call's keys and values."""
    arguments = {"path": "a.py", "text": f'NAMES = ["{name}", get_{name}s]\n', name: [name]}
    text = f"NAME: {name}.\n```\nx = '{name}{name}'\n```\nN"
    return ScriptedReply(text, (ScriptedCall("write", arguments),), **options)
