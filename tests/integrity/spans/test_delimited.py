"""The sentence is plain English, so only the tag or the heading with it can make it code."""

import pytest

from hopdiff.integrity import Rule, Words, find_spans, scrub
from hopdiff.integrity.spans.delimited import find_headed_output, find_output_tags, without_heading

SENTENCE = "The cursor was closed before the loop could continue."
SOURCE = "def load(path):\n    rows = read(path)\n    return [row for row in rows if row.ok]"


def scrubbed(text):
    return scrub(text, [Rule("word", Words(["continue"]), "[GONE]")])


def test_a_keyword_that_grep_found_stays():
    text = "<returncode>0</returncode>\n<output>\n114:            continue\n</output>"
    assert scrubbed(text) == text


@pytest.mark.parametrize("gap", ["", "\n", "\r\n"], ids=ascii)
@pytest.mark.parametrize(
    "tag",
    """output output_tail observation tool_response function_results bash-stdout terminalOutput
    STDERR local-command-stdout tool_use_error stack_trace user_shell_command""".split(),
)
def test_output_stays_and_the_prose_around_it_goes(tag, gap):
    output = f"<{tag}>{gap}{SENTENCE}{gap}</{tag}>"
    text = f"Please continue with this.\n{output}\nWe can continue after that."
    assert scrubbed(text) == f"Please [GONE] with this.\n{output}\nWe can [GONE] after that."


@pytest.mark.parametrize(
    "tag", ["task", "user_query", "output_format", "example_output", "tool_use_guidelines", "data"]
)
def test_prose_in_another_tag_goes(tag):
    assert "[GONE]" in scrubbed(f"<{tag}>\n{SENTENCE}\n</{tag}>")


@pytest.mark.parametrize(
    "text",
    [
        f'<tool_result name="shell" id="7">\n{SENTENCE}\n</tool_result>',
        f"<output>\n{SENTENCE}\n\nIt was cut short here, and we cannot continue",
        f"<output>\nIt prints </output> when it is done.\n\n{SENTENCE}\n</output>",
    ],
    ids=["attributes", "never closed", "holds its own closing tag"],
)
def test_untidy_output_stays(text):
    assert scrubbed(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "Put it between <output> tags and then continue with the rest.",
        "Start with `<output>`, then continue, and end with `</output>`.",
    ],
)
def test_a_tag_that_is_only_spoken_of_protects_nothing(text):
    assert "[GONE]" in scrubbed(text)


def test_a_meaningless_tag_that_holds_mostly_code_is_output():
    text = f"<step_7>\n{SOURCE}\n\nWe will continue.\n</step_7>"
    assert scrubbed(text) == text
    assert "[GONE]" in scrubbed(text.replace("step_7", "task"))


def test_fences_show_that_a_person_wrote_what_a_tag_holds():
    assert "[GONE]" in scrubbed(f"<data>\n```\n{SOURCE}\n```\nWe will continue.\n</data>")


def test_output_is_found_after_thousands_of_unclosed_tags():
    text = "".join(f"<out{number}> " for number in range(3_000)) + f"\n<output>{SENTENCE}</output>"
    assert find_spans(text)[-1] == (text.index("<output>"), len(text), "output tag")
    assert scrubbed(text) == text


class CountedText(str):
    """This counts the characters that searches for a closing tag have read."""

    chars_read = 0

    def index(self, wanted, start):
        at = super().index(wanted, start)
        self.chars_read += at + len(wanted) - start
        return at


@pytest.mark.parametrize("tag", ["<output>", "<out{}>", "a <output>\n", "<log>a</log>"], ids=ascii)
def test_thousands_of_tags_have_the_text_read_once(tag):
    text = CountedText("".join(map(tag.format, range(3_000))) + "<stdout>a</stdout>")
    assert list(find_output_tags(text))[-1] == (text.rfind("<stdout>"), len(text))
    assert 0 < text.chars_read <= len(text)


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
