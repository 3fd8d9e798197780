import pytest

from support.commands import hopdiff


@pytest.fixture
def cite(tmp_path):
    (tmp_path / "one.txt").write_text("The bridge opened in 1932.")
    (tmp_path / "two.txt").write_text("The bridge carries 1,200 trains a week.")
    return lambda answer, *arguments: hopdiff(
        "cite", "-", *arguments, stdin=answer.encode(), cwd=tmp_path
    )


async def test_each_cited_source_gets_a_ruling(cite):
    result = await cite("It opened in 1932 [1][2].", "--source", "1=one.txt", "--json")
    assert (result.code, [c["supported"] for c in result.json["claims"]]) == (1, [True, False])
    assert "like 1=notes.txt" in (await cite("", "--source", "one.txt")).complaint()


async def test_sources_go_by_name_or_by_file_and_may_share_a_claim(cite):
    answer = "It opened in 1932 and carries 1.2k trains [^history][two.txt]."
    result = await cite(answer, "--source", "history=one.txt", "--source", "2=two.txt")
    assert (result.code, "(together with [history])" in result.out) == (0, True)


async def test_it_fails_if_there_were_sources_and_nothing_to_check(cite):
    result = await cite("It opened in 1932." + "\n" * 10_000, "--source", "1=one.txt")
    assert (result.code, "Nothing was checked" in result.out) == (1, True)
    assert (await cite("It opened in 1932.")).code == 0


async def test_an_answer_cannot_steer_the_terminal(cite):
    result = await cite("It \x1b[2Jopened [Source: \x1bc].", "--source", "1=one.txt")
    assert (result.code, "\x1b" in result.out) == (1, False)
