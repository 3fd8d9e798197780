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

    UNLIKELY = auto()
    """No words call it new, but it is commended, or it ends the answer with nothing said of it."""

    NONE = auto()

    PLACE = auto()
    """The sentence is about a place in the source, which the code may or may not be."""

    FAULT = auto()
    """The prose finds fault with the code, and nobody does that with a proposal of their own."""

    FAULT_IN_PLACE = auto()
    """It does both: it finds fault at a place in the source. "The line `x`" says as much."""

    SOURCE = auto()


BLAMING = (Cue.FAULT, Cue.FAULT_IN_PLACE)

_GAP = rf"(?: [\w'’{CODE}-]+)"
_START = r"(?:^[\W\d]*|[,;:—–] ?| and | or | so | then | just | simply | please )"
_ORDERS = """add|apply|assign|avoid|cast|check for|coerce|convert|declare|default|define|do
    |extract|guard|handle|initiali[sz]e|insert|make|move|pass|prefer|put|run|set|simplify|start
    |switch|test|try|update|use|validate|wrap|write|call"""
_ORDER = re.compile(_START + "(?:" + re.sub(r"\n +", "", _ORDERS) + r")\b(?! of\b)")
_FAULTS = """bug|wrong|incorrect|mistake|typo|problem|issue|culprit|offend|flaw|fault|defect|concern
    |broke|break|crash|panic|fail|overflow|overrun|leak|unsafe|unsound|danger|risk|vulnerab|inject
    |invert|backward|revers|off.by|ignor|discard|drop|swallow|los[et]|miss|lack|forg[eo]t|clobber
    |overwrit|corrupt|fragile|stray|redundant|useless|unused|unquoted|unchecked|undefined|invalid
    |never|nothing|forever|infinite|always|silently|accidental|too \\w|only\\b|not (?:the|by|an?)\\b
    |no sense|impact|severity|rather than|instead of
    |should\\b|needs\\b|caus(?:es|ing)|will (?:raise|throw)
    |(?:wo|does|is|ca)n['’]t|(?:does|will|is) not|❌"""
_FAULT = re.compile(r"(?<!\w)(?<!\bno )(?:" + re.sub(r"\n +", "", _FAULTS) + ")")
_PROPOSED = [
    _ORDER.pattern,
    r"\bconsider\b(?! th(?:is|ese) (?:part|line|code|loop|snippet))|\b(?:so|to add):$",
    r"^[\W\d]*(?:to \w+ |(?!dur|miss)\w+ing (?:the|it|this|that|an?)\b|tip\b|optional)",
    rf"\b(?:should|could|would|might|can|must|may|ought to|needs? to|ha(?:ve|s) to|wants? to"
    rf"|meant|intended|supposed to|expected|wanted|i['’]d|let['’]s|i['’]ll|i will|how to)\b"
    rf"(?!{_GAP}{{0,3}} (?:look(?! like| something| as)|see|notice|examine)\b)"
    rf"{_GAP}{{0,3}}",
    r"\b(?:fix(?:ed|es|ing)?|correct(?:ed|ion)?|updated|rewrit\w+|refactor\w*|simplified|revised"
    r"|improve\w+|suggest\w*|recommend\w*|propos\w+|alternativ\w+|equivalent\w*|solution|plan"
    r"|remed\w+|resolution|mitigation|prefers?|favou?rs?|way is|approach|addressed|variant"
    r"|optimi[sz]ed|modified|allows|accepts|supports|avoided"
    r"|(?:final|complete|full) (?:code|version)|adding|inserting"
    r"|better|safer|cleaner|shorter|simpler|idiomatic|usage|a test|reproduce|becomes?)\b"
    r"(?! (?:on|in|at) line)",
    r"\b(?:workaround|patched|presumably|probably|roughly|essentially|basically|effectively)\b",
    r"\boption \w\b|\b(?:one|another|two|three|other) (?:way|option)s?\b",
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
    rf"\b(?:thought|misread|at first|looked (?:like|for)|claim\w*|often|sometimes)\b{_GAP}*",
    rf"\b(?:common|typical|classic|usual) (?:mistake|error|bug|pitfall) (?:is|here is)\b{_GAP}*",
    rf"\b(?:no|without|(?<![#.] )missing|lacks?|lacking|forgot|omits?|needs?|nor)\b"
    rf"{_GAP}{{0,3}}\W*$",
    # In "it never stops:" the denial is of what the code does, and the code then shows why.
    rf"{_NOT}(?:{_GAP}{{0,3}}[^\w:]*$|(?: {_HOLDS}{_GAP}{{0,2}})?\W*$)",
    r"\b(?:gives?|returns?|throws?|raises?|prints?|yields?|produces?|outputs?|results? in"
    r"|evaluates to|fail(?:s|ed) with|get|called with|(?<!by )calling|passing|same as|means"
    r"|(?:the|this|an) error|error(?=:))"
    rf"(?!\(\))(?: an?| the)?(?![^,]*{CODE}:$)\W*$",
]
_A_PLACE = (
    r"(?:lines? \d+(?: ?[-–] ?\d+)?|\w+\.\w+:\d+|(?:th(?:e|is|at|ese)|your)"
    rf"{_GAP}? (?:lines?|loop|code|statement|condition|function|method|block|snippet|file|part"
    r"|source|check|signature|query|script|config|class|component|constructor|clause))"
)
_PRESENT = [
    r"\b(?:you|you['’](?:ve|re)|you are)(?: \w+ly| also)? (?:have|wrote|written|use|using|call"
    r"|calling|do|got|declare|set|define|check)\b",
    r"\byou (?!get|want|need|mean|expect|forg|see|prefer|like|miss|\w+ld\b|\w+ed\b)\w{4,}$",
    rf"\blook at (?:this|{_A_PLACE})(?=:$)|\bline \d+,? there is$",
    rf"\b(?<!for )(?<!to ){_A_PLACE}(?: \w+ly| also| just)?"
    r" (?:is(?: (?:written|declared|defined) as)?(?=\W*$)|says"
    r"|contains|includes|has|uses|calls|does|runs|executes|invokes|declares|shows"
    r"|looks like|ends with|starts with)\b",
    rf"\b{_A_PLACE}(?: (?:of|in) \w+ \w+)? is (?:wrong|incorrect|buggy|broken|unsafe|dangerous)"
    r"(?=:\W*$)",
    rf"\b{_A_PLACE} (?:does ?n['’o]t|never){_GAP}{{1,5}} ?[:;—] ?it (?:calls|uses|does|runs)\b",
    r"\bis (?:written|declared|defined|initiali[sz]ed) as$",
    r"\b(?:reads|i see|i found|i noticed(?= ?$)|because of|currently|as written)\b",
    r"^\W*your \w+(?:, [\w ]+)?:$",
    r"\b(?:the|your) (?:current|original|existing)(?: is| was| has| had)?(?=\W*$)",
    r"\b(?:current|original|existing|offending|problematic|buggy|faulty) (?:code|lines?|version"
    r"|implementation|loop|function|statement|section|part)\b",
    r"^[\W\d]*(?:before|was|old|bad|wrong|from|current|original|existing|evidence|quote|excerpt)"
    r"(?: code)?\W*$",
]
_TO_BE_EDITED = (
    r"(?:\b(?:should|could|can|just|and|to) )?(?<!ed )(?<!the )(?<!this )"
    r"\b(?:(?:replac|chang|remov|delet)(?:e|ing)|rid of)"
    r"(?: th(?:is|at|e)(?: \w+)??)?(?: (?:line|code|loop|statement)(?: \d+)?)?(?: from)?[ :]*$"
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
    rf"\b(?:{_A_PLACE}|your \w+|l\d+|bug|problem|culprit|location|code(?=:)"
    r"|here(?! you| it is| is|['’]s)|it has|i noticed?|there(?: is|['’]s))\b"
)
_CONDITION = re.compile(
    r"(?:^[\W\d]*(?:(?:so|but|and|then|what),? )?(?:if|when|whenever|unless|say|let|were|once)\b"
    r"|^\W*(?:after \w+ing|in pseudo|the same)"
    rf"|(?:^\W*|: )(?:with|for|given)(?: {CODE}|$)|(?<!wrong )\b(?:with|by|given) this \w+:$"
    r"|\b(?:if|when|whenever|unless)\b(?=[^,]*$))(?! you (?:look|see|read|check)| statement| body)"
)
_NEW_CLAUSE = re.compile(r"(?:[:;—–]| -|, (?:but|yet)|\b(?:because|since)) ?$")
_CLOSED_CONDITION = re.compile(r"\W*(?:if|when|whenever|unless)\b[^,]*, ?$")
_INTRODUCES = re.compile(r"(?:[:,(—–-]|\b(?:is|is that|in|about)(?: the \w+)?) ?$")
_POINTS_AT_IT = re.compile(
    r"\b(?:(?<!like )(?<!with )th(?:is|ese)|the following) (?!way|version|fix|change|test|one)"
    r"\w+ \w|\bhere:$"
)
_NAMES_IT = re.compile(rf"\b{_A_PLACE}$")
_LABEL_OF_AN_EDIT = re.compile(r"[\W\d]*(?:\w+ )?(?:fix|change|correction|suggestion):")
_NEXT_TO_THE_CODE = re.compile(r"(?: [\w'’-]+){0,3}\W*$|[^,;]*:\W*$")
_PLACED_AFTER = re.compile(r"\W*(?:(?:on|at|in) )?(?:lines? \d+|l\d+)\b")
_OWNED_AFTER = re.compile(
    r"\W*(?:(?:this|that|these) )?(?:lines?|loop|call|code|block|check|clause)"
    r" (?:in|of|from) yours?\b"
    r"|\W*as you (?:do|did|have)\b"
    r"|\W*(?:remove|delete) (?:this|that|these) (?:lines?|call|statement)\b"
)
_PRAISE = (
    r"better|safer|cleaner|clearer|simpler|shorter|preferable|more \w+|enough|the fix|what you"
)
_MENDS = r"(?:fix|avoid|prevent|solve|guard|ensure|help)"
_COMMENDED = re.compile(
    rf"\b(?:{_PRAISE}|{_MENDS}(?:e?s)?|protects?|handles|catches|no longer|now|the same"
    r"|instead(?! of)|without (?:\w+ing|the|an?|risk))\b"
    r"|^\W*to \w|\bif you\b|(?<!and )\bthen\b|\b(?:too|as well)\W*$"
    rf"|{_NOT} (?:crash|throws|fail|hurt|panic|leak|overflow)"
)
_ABSENT_AFTER = re.compile(
    r"\W*(?:(?:is|are|was) (?:missing|absent|nowhere|needed|required)(?! (?:an?|the|its)\b| ?$)"
    rf"|(?:\w+ ?{_NOT}|never) (?:appear|exist|occur|there|present|anywhere|in (?:th|your))"
    r"|(?:is|was) never (?:called|checked|run|done))"
)
_DISOWNED_AFTER = re.compile(
    rf"(?<!of )\byours\b|\b(?:you|your \w+) (?:did|do|does) ?{_NOT}(?: do (?:that|this))?\."
    rf"|{_NOT} (?:what (?:the|your|it|you)|find (?:it|that))\b|\bno such (?:line|code)\b"
)
_EDITED_AFTER = re.compile(r"\W*(?:→|->|⟶|➜)\W*$")
_EXCHANGE = re.compile(
    r"(?:\b(?:swap|switch|turn|rewrite|update|correct|changed|replaced)|\bfrom)[ :]*$"
)
_PRAISED_AFTER = re.compile(
    r"\W*(?:this |that |which |it )?(?:version )?(?:"
    rf"(?:would|will|should|could|might|is|reads)(?: be)?(?: \w+)? (?:{_PRAISE})"
    rf"|(?:would|will|should) {_MENDS}\b|{_MENDS}e?s (?:the|that|this|it|\w+\.)"
    r"|would have been\b|(?:does|is|means) the same\b"
    r"|instead\b(?! of)|now\b|way\b|with th(?:is|at)\b)"
    r"|\W*(?:this|that) (?:version|variant|rewrite|change|fix|approach)\b"
)
TAKEN_BACK = re.compile(
    r"(?i)\b(?:wait\b[,.!…—-]|scratch that|i misread|my mistake|i was wrong|actually,? no\b|oops"
    r"|on second (?:look|thought)|ignore (?:that|the above)|disregard|never mind|correction:|sorry)"
)


def cue_in(lead: str) -> Cue:
    """`lead` is a sentence up to the code."""
    lead = _plain(lead)
    if _CONDITION.search(lead):
        return Cue.OTHER
    if not (cues := list(_CUES.finditer(lead))):
        return Cue.PLACE if _PLACE.search(lead) else Cue.NONE
    last = cues[-1]
    if last.lastgroup == "instead":
        opens = not any(map(str.isalpha, lead[: last.start()]))
        up_to_earlier_code = lead[: last.start()].rpartition(CODE)[0]
        is_replaced = opens or cue_in(up_to_earlier_code) is Cue.OTHER
        return Cue.SOURCE if is_replaced and CODE not in lead[last.end() :] else Cue.OTHER
    if last.lastgroup == "other":
        return Cue.OTHER
    # A verb speaks for the code that comes next, and not for all the rest of its sentence.
    is_direct = _NEXT_TO_THE_CODE.match(lead, last.end()) and CODE not in lead[last.end() :]
    return Cue.SOURCE if is_direct else Cue.PLACE


def cue_around(lead: str, before: Cue, trail: str, is_block: bool) -> Cue:
    """`before` is the cue of `lead`. `trail` is the prose after the code, up to the next piece."""
    lead, trail = _plain(lead), _plain(trail)
    if TAKEN_BACK.search(trail) or _DISOWNED_AFTER.search(trail):
        return Cue.OTHER
    if before is Cue.SOURCE or (_EXCHANGE.search(lead) and trail in ("to", "for", "with", "into")):
        return Cue.SOURCE
    if _PRAISED_AFTER.match(trail) or _ABSENT_AFTER.match(trail):
        return Cue.OTHER
    if before is Cue.OTHER:
        return Cue.FAULT if _is_out_of_reach(lead, trail, is_block) else Cue.OTHER
    if _PLACED_AFTER.match(trail) or _OWNED_AFTER.match(trail):
        return Cue.SOURCE
    is_introduced = is_block or _INTRODUCES.search(lead)
    if _finds_fault(_first_sentence(trail, is_block)) or (is_introduced and _finds_fault(lead)):
        is_placed = before is Cue.PLACE and (is_block or not lead.rstrip(": ").endswith(CODE))
        return Cue.FAULT_IN_PLACE if is_placed else Cue.FAULT
    if _NAMES_IT.search(lead) and not is_block:
        return Cue.FAULT_IN_PLACE
    is_commended = _COMMENDED.search(_first_sentence(trail, is_block=False))
    return Cue.UNLIKELY if is_commended and (before is Cue.NONE or not is_block) else before


def _is_out_of_reach(lead: str, trail: str, is_block: bool) -> bool:
    """What proposes or denies in one clause does not speak for code that the next blames."""
    if is_block:
        return bool(_POINTS_AT_IT.search(lead)) and _finds_fault(lead) and not _ORDER.search(lead)
    if _EDITED_AFTER.match(trail):
        return _LABEL_OF_AN_EDIT.fullmatch(lead) is not None
    opens_a_clause = _NEW_CLAUSE.search(lead) or _CLOSED_CONDITION.match(lead)
    is_supposed = re.search(r"\b(?:would|could|might)", trail)
    return bool(opens_a_clause) and not is_supposed and _finds_fault(_first_sentence(trail, False))


def _first_sentence(trail: str, is_block: bool) -> str:
    """A sentence that starts with "this" or "it" is still about the code."""
    return trail if is_block else re.split(r"[.!?] (?!this|that|it\b)", trail)[0]


def _finds_fault(prose: str) -> bool:
    return bool(_FAULT.search(prose)) and not _COMMENDED.search(prose)


def _plain(prose: str) -> str:
    return " ".join(prose.lower().replace("*", "").split())
