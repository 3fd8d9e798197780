import pytest

from hopdiff.ab_runs.scripted_replies import ScriptedReply
from hopdiff.integrity.errors import InputError
from hopdiff.proxy.ledger.appender import record_of
from hopdiff.proxy.ledger.bodies import Pack
from hopdiff.proxy.ledger.packer import Packer
from hopdiff.proxy.ledger.records import from_row, to_row
from support.bodies import APIS, FENCED, PATHS, ask, with_tool_result
from support.flows import JSON, Rig
from support.proxies import DROP_CONTINUE, NAMES
from support.wire import as_lines

KEY = "sk-" + "a1B2c3" * 5


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_columns_of_a_record_and_its_way_through_a_row(api, is_streamed):
    reply = ScriptedReply("Hello there.", model="big", input_tokens=40)
    body = reply.events(api) if is_streamed else reply.body(api)
    exchange = Rig(NAMES).exchange(ask("Zephyrine, `Zephyrine`", api=api), body, PATHS[api])
    record = record_of(exchange, Packer(100))
    assert (record.api, record.model_asked, record.model_answered) == (api, "m", "big")
    assert (record.input_tokens, record.output_tokens, record.notes.withheld) == (
        40,
        5,
        {"clients": 1},
    )
    assert record.notes.reply_id == {
        "openai-responses": "resp_1",
        "anthropic-messages": "msg_1",
    }.get(api)
    assert (record.at("client", "response").assembled is not None) == is_streamed
    assert from_row(to_row(record)) == record


def test_without_a_packer_neither_bodies_nor_excerpts_are_kept():
    record = record_of(Rig(route=DROP_CONTINUE).exchange(ask(FENCED)), None)
    assert (record.changes[0].kind, "x.skip" in repr(record)) == ("word removed in code", False)
    assert {tap.body for tap in record.taps} == {None}


@pytest.mark.parametrize("framed", [b"".join, as_lines])
def test_a_stream_with_a_key_split_over_deltas_is_kept_only_as_assembled(framed):
    stream = framed(ScriptedReply(f"Use {KEY} now.").events("openai-chat"))
    packer = Packer(100)
    tap = record_of(Rig().exchange(ask("Hi"), [stream], reply_headers=JSON), packer).at(
        "client", "response"
    )
    packer.note_use("id", [], [])
    stored = Pack(packer.take().packs[0]).text
    assert (tap.body, b"Use [SECRET] now." in stored) == (None, True)


def test_a_damaged_row_names_its_exchange():
    row = to_row(record_of(Rig().exchange(ask("Hi")), None))
    with pytest.raises(InputError, match=f"exchange {row['id']} is damaged"):
        from_row(row | {"taps": "["})


@pytest.mark.parametrize("excerpts", ["true", "false"])
def test_without_a_packer_a_refusal_names_no_file_or_command(excerpts):
    rig = Rig(f'[log]\nexcerpts = {excerpts}\n{NAMES}in_code = "block"')
    exchange = rig.refused(with_tool_result("call(Zephyrine);", '{"path": "merger.js"}'))
    (logged,) = rig.logged("request.refused")
    assert logged["message"] == exchange.refusal.message
    assert "It is in the result of read" in logged["message"]
    assert ("merger.js" in repr(record_of(exchange, Packer(100)))) == (excerpts == "true")
    assert "merger.js" not in repr(record_of(exchange, None))
