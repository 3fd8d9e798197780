"""Read from the words around a piece of code whether a model offers it as the source.

The cue nearest to the code decides. A phrase such as "should read" is one cue, so that its verb
does not count by itself. The cues are English, and code in other prose has none.
"""

import re
from enum import Enum, auto

CODE = "\ue000"
"""This stands in a sentence for a piece of code that came earlier in it."""


class Cue(Enum):
    OTHER = auto()
    """It is proposed, imagined, denied or taken back, or it is a result."""

    NONE = auto()

    PLACE = auto()
    """The sentence is about a place in the source, which the code may or may not be."""

    SOURCE = auto()


_GAP = rf"(?: [\w'’{CODE}-]+)"
_START = r"(?:^[\W\d]*|[,;:—–] ?| and | or | so | then | just | simply | please )"
_ORDERS = """add|apply|assign|avoid|cast|check for|coerce|consider|convert|declare|default|define|do
    |extract|guard|handle|initiali[sz]e|insert|make|move|pass|prefer|put|run|set|simplify|start
    |switch|test|try|update|use|validate|wrap|write|call"""
_PROPOSED = [
    _START + "(?:" + re.sub(r"\n +", "", _ORDERS) + r")\b(?! of\b)",
    rf"\b(?:should|could|would|might|can|must|may|ought to|needs? to|ha(?:ve|s) to|wants? to"
    rf"|meant|intended|supposed to|expected|wanted|i['’]d|let['’]s|i['’]ll|i will|how to)\b"
    rf"{_GAP}{{0,3}}",
    r"\b(?:fix(?:ed|es|ing)?|correct(?:ed|ion)?|updated|rewrit\w+|refactor\w*|simplified|revised"
    r"|improve\w+|suggest\w*|recommend\w*|propos\w+|alternativ\w+|equivalent\w*|solution|plan"
    r"|better|safer|cleaner|shorter|simpler|idiomatic|usage|a test|reproduce|becomes?)\b"
    r"(?! (?:on|in|at) line)",
    r"\b(?:workaround|patched|presumably|probably|roughly|essentially|basically|effectively)\b",
    r"\b(?:option|approach|variant) \w\b|\b(?:one|another|two|three|other) (?:way|option)s?\b",
    rf"\b(?:did|do) you (?:mean|intend|want)\b{_GAP}*|\bnow (?:reads|says|is|looks like)\b",
    r"\bi(?:['’]ve| have)? (?:changed|added|replaced|rewrote|modified|made)\b.*",
    r"\b(?:by|with|try|consider) (?:add|us|writ|chang|switch|call|wrapp)ing\b",
    r"\b(?:chang|replac|renam|swap|turn|switch)\w*\b.*\b(?:to|with|into|for|by)\b",
    rf"^[\W\d]*(?:after|new|good|right|to|with|into)\W*$|(?:→|->|=>) *$|\bnew{_GAP}\W*$",
]
_NOT = r"(?:\b(?:not|never)|n['’]t)\b"
_HOLDS = r"(?:have|has|contain|include|say|read|see|find|use|write|call|do|be|like|this|look)s?"
_IMAGINED = [
    rf"\bhad (?:it|you|this|that|the)\b{_GAP}*|\b(?:suppose|imagine|assum\w+|were it)\b{_GAP}*",
    r"\bfor (?:example|instance)\b|\be\.g\.|\bsuch as\b|\bexample\b|(?<!looks )\b(?:un)?like\b",
    rf"\b(?:thought|misread|at first|looked like)\b{_GAP}*",
    rf"\b(?:common|typical|classic|usual) (?:mistake|error|bug|pitfall) (?:is|here is)\b{_GAP}*",
    rf"\b(?:no|without|missing|lacks?|lacking|forgot|omits?|needs?|nor)\b{_GAP}{{0,3}}\W*$",
    # In "it never stops:" the denial is of what the code does, and the code then shows why.
    rf"{_NOT}(?:{_GAP}{{0,3}}[^\w:]*$|(?: {_HOLDS}{_GAP}{{0,2}})?\W*$)",
    r"\b(?:gives?|returns?|throws?|raises?|prints?|yields?|produces?|outputs?|results? in"
    r"|evaluates to|fail(?:s|ed) with|get|called with|calling|passing|error|same as|means)"
    r"(?!\(\))(?: an?| the)?\W*$",
]
_A_PLACE = (
    r"(?:lines? \d+(?: ?[-–] ?\d+)?|\w+\.\w+:\d+|(?:th(?:e|is|at|ese)|your)(?: \w+)? (?:lines?|loop"
    r"|code|statement|condition|function|method|block|snippet|file|part|source|check|signature"
    r"|query|script|config|class|component|constructor))"
)
_PRESENT = [
    r"\b(?:you|you['’](?:ve|re)|you are)(?: \w+ly| also)? (?:have|wrote|written|use|using|call"
    r"|calling|do|got|declare|set|define|check)\b",
    rf"\b{_A_PLACE}(?: \w+ly| also| just)? (?:is(?: (?:written|declared|defined) as)?(?=\W*$)|says"
    r"|contains|has|uses|calls|does|runs|declares|shows|looks like|ends with|starts with)\b",
    rf"\b{_A_PLACE}(?: (?:of|in) \w+ \w+)? is (?:wrong|incorrect|buggy|broken|unsafe|dangerous)"
    r"(?=:\W*$)",
    rf"\b{_A_PLACE} (?:does ?n['’o]t|never){_GAP}{{1,5}} ?[:;—] ?it (?:calls|uses|does|runs)\b",
    r"\b(?:reads|i see|i found|because of|currently|as written)\b",
    r"\b(?:current|original|existing|offending|problematic|buggy|faulty) (?:code|lines?|version"
    r"|implementation|loop|function|statement)\b",
    r"^[\W\d]*(?:before|old|bad|wrong|from|current|original|evidence|quote|excerpt)\W*$",
]
_TO_BE_EDITED = (
    r"(?:\b(?:should|could|can|just|and|to) )?\b(?:replac|chang|remov|delet)(?:e|ing)"
    r"(?: this| that| the)?(?: (?:line|code|loop|statement)(?: \d+)?)?(?: from)?[ :]*$"
)
_INSTEAD = r"\b(?:instead of|rather than|in place of)\b"
_CUES = re.compile(
    "|".join(
        [
            f"(?P<instead>{_INSTEAD})",
            f"(?P<edit>{_TO_BE_EDITED})",
            "(?P<other>" + "|".join(_IMAGINED + _PROPOSED) + ")",
            "(?P<source>" + "|".join(_PRESENT) + ")",
        ]
    )
)
_PLACE = re.compile(
    rf"\b(?:{_A_PLACE}|l\d+|bug|problem|culprit|here|it has|i noticed?|there(?: is|['’]s))\b"
)
_CONDITION = re.compile(
    r"(?:^[\W\d]*(?:(?:so|but|and|then|what),? )?(?:if|when|whenever|unless|say|let)\b"
    r"|\b(?:if|when|whenever|unless)\b(?=[^,]*$))(?! you (?:look|see|read|check)| statement| body)"
)
_NEXT_TO_THE_CODE = re.compile(r"(?: [\w'’-]+){0,3}\W*$|[^,;]*:\W*$")
_PLACED_AFTER = re.compile(r"\W*(?:(?:on|at|in) )?(?:lines? \d+|l\d+)\b")
_OWNED_AFTER = re.compile(r"\W*(?:this|that|these) (?:lines?|loop|call|code) (?:in|of|from) your\b")
_PRAISE = (
    r"better|safer|cleaner|clearer|simpler|shorter|preferable|more \w+|enough|the fix|what you"
)
_MENDS = r"(?:fix|avoid|prevent|solve|guard|ensure|help)"
_PRAISED_AFTER = re.compile(
    r"\W*(?:this |that |which |it )?(?:version )?(?:"
    rf"(?:would|will|should|could|might|is|reads)(?: be)?(?: \w+)? (?:{_PRAISE}|missing|needed)"
    rf"|(?:would|will|should) {_MENDS}\b|{_MENDS}e?s (?:the|that|this|it|\w+\.)"
    r"|instead\b(?! of)|now\b|way\b|with th(?:is|at)\b)"
    r"|\W*(?:this|that) (?:version|variant|rewrite|change|fix|approach)\b"
)
TAKEN_BACK = re.compile(
    r"(?i)\b(?:wait\b[,.!…—-]|scratch that|i misread|my mistake|i was wrong|actually,? no\b|oops"
    r"|on second (?:look|thought)|ignore (?:that|the above)|disregard|never mind|correction:|sorry)"
)


def cue_in(lead: str, earlier: Cue = Cue.NONE) -> Cue:
    """`lead` is a sentence up to the code. `earlier` is the cue of the code before it there."""
    lead = " ".join(lead.lower().replace("*", "").split())
    if _CONDITION.search(lead):
        return Cue.OTHER
    if not (cues := list(_CUES.finditer(lead))):
        return Cue.PLACE if _PLACE.search(lead) else Cue.NONE
    last = cues[-1]
    if last.lastgroup == "instead":
        opens = not any(map(str.isalpha, lead[: last.start()]))
        is_replaced = opens or earlier is Cue.OTHER
        return Cue.SOURCE if is_replaced and CODE not in lead[last.end() :] else Cue.OTHER
    if last.lastgroup == "other":
        return Cue.OTHER
    # A verb speaks for the code that comes next, and not for all the rest of its sentence.
    is_direct = _NEXT_TO_THE_CODE.match(lead, last.end()) and CODE not in lead[last.end() :]
    return Cue.SOURCE if is_direct else Cue.PLACE


def cue_around(before: Cue, trail: str) -> Cue:
    """`trail` is the prose after the code, up to the next piece."""
    plain = " ".join(trail.lower().replace("*", "").split())
    if before is Cue.OTHER or TAKEN_BACK.search(trail):
        return Cue.OTHER
    if before is not Cue.SOURCE and _PRAISED_AFTER.match(plain):
        return Cue.OTHER
    return Cue.SOURCE if _PLACED_AFTER.match(plain) or _OWNED_AFTER.match(plain) else before
