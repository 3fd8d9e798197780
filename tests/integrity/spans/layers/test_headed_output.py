import pytest

from hopdiff.integrity.spans.layers.headed_output import find_headed_output, without_heading

SENTENCE = "The cursor was closed before the loop could continue."


@pytest.mark.parametrize(
    "heading",
    [
        "Output:\n",
        "Command output:\r\n",
        "OBSERVATION:\n",
        "Observation: ",
        "EXECUTION RESULT of [execute_bash]:\n",
        "[execute_command for 'make test'] Result:\n",
        "Exit code: 1\n",
        "Command: make test\nOutput:\n",
        "Command: make test\nDirectory: (root)\nStdout: ",
        "exitcode: 0 (execution succeeded)\nCode output: ",
    ],
    ids=ascii,
)
def test_a_message_that_opens_with_a_heading_is_output(heading):
    text = heading + SENTENCE
    assert list(find_headed_output(text)) == [(0, len(text))]


@pytest.mark.parametrize(
    "opening",
    ["Result: ", "Output the names in a list.\n", "Here is my plan.\nOutput:\n", "Exit code 1 is "],
    ids=ascii,
)
def test_other_openings_are_no_heading(opening):
    assert list(find_headed_output(opening + SENTENCE)) == []


def test_blanking_a_heading_keeps_the_offsets_and_the_line_ends():
    text = f"Exit code: 0\nOutput:\n{SENTENCE}"
    assert without_heading(text) == f"{' ' * 12}\n{' ' * 7}\n{SENTENCE}"
    assert without_heading(f"{SENTENCE}\nOutput:\n") == f"{SENTENCE}\nOutput:\n"
