import pytest

from hopdiff.integrity.dialects.openai_responses.stream import assemble
from support.wire import exact


def delta(text, **place):
    return exact(
        {"type": "response.output_text.delta", "delta": text, **(place or {"output_index": 0})}
    )


def message(text):
    return {"type": "message", "content": [{"type": "output_text", "text": text}]}


@pytest.mark.parametrize("last", ["completed", "incomplete", "failed", "done"])
@pytest.mark.parametrize("snapshot", [{}, {"response": {"output": []}}])
def test_each_terminal_event_ends_it_and_keeps_the_deltas(last, snapshot):
    assembly = assemble([delta("a"), delta("b"), {"type": f"response.{last}", **snapshot}])
    assert (assembly.ended, assembly.value["output"][0]["content"][0]["text"]) == (True, "ab")


@pytest.mark.parametrize(
    "last",
    [
        "response.in_progress",
        "response.output_text.done",
        "response.web_search_call.completed",
        "[DONE]",
    ],
)
def test_the_end_of_a_part_is_not_the_end(last):
    assert not assemble([delta("a"), {"type": last, "response": {"id": "r"}}]).ended


def test_an_error_event_ends_it():
    assembly = assemble([{"type": "error", "code": "busy", "message": "Later."}])
    assert (assembly.ended, assembly.value["error"]["message"]) == (True, "Later.")


def test_a_snapshot_that_disagrees_with_the_deltas_is_noted_and_does_not_win():
    assembly = assemble(
        [delta("a"), {"type": "response.completed", "response": {"output": [message("b")]}}]
    )
    assert assembly.contradictions == {("output", 0, "content", 0, "text"): ("a", "b")}
    assert assembly.value["output"] == [message("a")]


def test_items_that_are_known_only_by_their_id():
    events = [delta("a", item_id="x"), delta("b", item_id="y"), delta("c", item_id="x")]
    assert [item["content"][0]["text"] for item in assemble(events).value["output"]] == ["ac", "b"]
