from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import FENCED, ask, encode
from support.commands import hopdiff


async def diff(folder, sent, received, *options):
    (folder / "a").write_bytes(sent)
    (folder / "b").write_bytes(received)
    return await hopdiff("diff", folder / "a", folder / "b", *options)


async def test_a_corruption_exits_1_for_people_and_for_scripts(tmp_path):
    bodies = encode(ask(FENCED)), encode(ask(FENCED.replace("continue", "\x1b[2J")))
    result = await diff(tmp_path, *bodies, "--json")
    assert (result.code, result.json["verdict"]) == (1, "corrupted")
    assert result.json["changes"][0]["pointer"] == "/messages/0/content"
    shown = (await diff(tmp_path, *bodies)).out
    assert "-   if (x.skip) continue;" in shown
    assert "\x1b" not in shown


async def test_a_stream_as_an_editor_saves_it_is_still_whole(tmp_path):
    stream = b"".join(ScriptedReply("Hello.").events("anthropic-messages"))
    saved = b"\xef\xbb\xbf" + stream.strip().replace(b"\n", b"\r\n")
    assert await diff(tmp_path, stream, saved) == (0, "equivalent\n", "")


async def test_a_missing_file_gets_one_line(tmp_path):
    assert "a.json: No such file" in (await hopdiff("diff", tmp_path / "a.json", "-")).complaint()


async def test_the_entry_that_is_printed_can_be_pasted(tmp_path):
    bodies = encode(ask("Hi.")), encode(ask("It's gate 7 (\u00e9\t\u96ea).\nHi."))
    entry = (await diff(tmp_path, *bodies)).out.partition("if expected, allow ")[2].strip()
    assert await diff(tmp_path, *bodies, "--allow", entry) == (0, "equivalent\n", "")
    assert "write it like" in (await diff(tmp_path, *bodies, "--allow", entry[:-1])).complaint()


async def test_it_asks_for_the_other_api_if_the_verdict_depends_on_it(tmp_path):
    config = {"stopSequences": ["END"], "maxOutputTokens": 9}
    sent = encode(ask("Hi.", api="gemini", generationConfig=config))
    mixed = encode(ask("Hi.", stop_sequences=["END"], max_tokens=9, user=None))
    assert "--received-api" in (await diff(tmp_path, sent, mixed, "--api", "gemini")).complaint()
    assert (await diff(tmp_path, sent, mixed, "--received-api", "anthropic-messages")).code == 0
