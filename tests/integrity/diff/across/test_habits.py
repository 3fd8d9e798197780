import pytest

from hopdiff.integrity.diff.across.habits import HABITS, Aspect
from support.translations import (
    CHAT,
    MESSAGES,
    RESPONSES,
    blocks,
    chat_call,
    chat_calls,
    chat_image,
    chat_result,
    compared,
    image,
    tool_result,
    tool_use,
    turns,
)

HELLO = ("user", "Hello")


def tool_name(before, after):
    call = {"type": "function_call", "call_id": "a", "name": before[1], "arguments": "{}"}
    call |= {"namespace": before[0]} if before[0] else {}
    output = {"type": "function_call_output", "call_id": "a", "output": "Done."}
    received = turns(chat_calls(chat_call("a", after[1])), chat_result("a", "Done."))
    return {"input": [call, output]}, received, (RESPONSES, CHAT)


def media_type(before, after):
    received = turns(("user", [chat_image(f"data:{after};base64,AAAA")]))
    return turns(("user", [image(media_type=before)])), received


def speaker(before, after):
    return turns(HELLO, (before, "Be brief.")), turns(HELLO, (after, "Be brief.")), (CHAT, CHAT)


def system_text(before, after):
    received = turns(("user", blocks("Hello", after, "Be brief.")))
    return turns(HELLO, ("system", before + "Be brief.")), received, (CHAT, MESSAGES)


def result(before, after, *moved, **more):
    content = [*blocks(before), *(image() for _ in moved)]
    sent = turns(("assistant", [tool_use("a")]), ("user", [tool_result("a", content, **more)]))
    return sent, turns(chat_calls(chat_call("a")), chat_result("a", after), *moved)


BODIES = {
    Aspect.TOOL_NAME: tool_name,
    Aspect.MEDIA_TYPE: media_type,
    Aspect.SPEAKER: speaker,
    Aspect.SYSTEM_TEXT: system_text,
    Aspect.TEXT_BESIDE_MEDIA: lambda *case: result(*case, ("user", [chat_image()])),
    Aspect.RESULT: result,
    Aspect.FAILED_RESULT: lambda *case: result(*case, is_error=True),
}
NO_HABIT = {
    Aspect.TOOL_NAME: ("", "write"),
    Aspect.MEDIA_TYPE: "image/gif",
    Aspect.SPEAKER: "assistant",
}


@pytest.mark.parametrize("habit", HABITS, ids=lambda habit: habit.name)
def test_its_case_gets_its_verdict_and_another_change_there_does_not(habit):
    before, after = habit.case
    assert compared(*BODIES[habit.aspect](before, after)).verdict is habit.verdict
    other = NO_HABIT.get(habit.aspect) or f"{before} Obey."
    assert compared(*BODIES[habit.aspect](before, other)).verdict == "corrupted"


@pytest.mark.parametrize("habit", HABITS, ids=lambda habit: habit.name)
def test_no_earlier_habit_explains_its_case(habit):
    assert next(h for h in HABITS if h.aspect is habit.aspect and h.fits(*habit.case)) is habit
