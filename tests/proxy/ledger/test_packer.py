import json
import random

from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.jsontext.pieces import outline
from hopdiff.proxy.ledger.bodies import Pack, members
from hopdiff.proxy.ledger.packer import Packer
from support.bodies import ask, encode
from support.flows import Rig
from support.ledgers import sql, verified, write


def through(packer, body, keys=()):
    """The body's manifest, and the body as it comes back from its pack."""
    parts = packer.pack(body, outline(body), keys).parts
    packer.note_use("id", set(parts), set())
    (pack,) = map(Pack, packer.take().packs)

    def joined(part):
        content = part[1:].encode() if part[0] == "=" else pack.piece(int(part.split(":")[1]))
        return b"".join(map(joined, members(content))) if part[0] == "%" else content

    return parts, b"".join(map(joined, parts))


@given(st.lists(st.text(max_size=80), max_size=60), st.sampled_from([None, 1]))
def test_a_body_comes_back_byte_for_byte(texts, indent):
    body = json.dumps(ask(*texts), indent=indent).encode()
    assert through(Packer(100), body)[1] == body


def test_a_new_turn_costs_little_more_than_its_own_message():
    packer, texts = Packer(10_000), [f"Message {n}. " * 20 for n in range(401)]
    for length in (400, 401):
        before, body = packer.new_bytes, encode(ask(*texts[:length]))
        parts = packer.pack(body, outline(body), []).parts
    assert (packer.new_bytes - before < 4_000, len(parts) <= 13) == (True, True)


def test_a_key_is_taken_out_before_anything_is_stored():
    body = encode(ask("Use key-0123456789 for this. " * 5))
    stored = through(Packer(100), body, ["key-0123456789"])[1]
    assert stored == body.replace(b"key-0123456789", b"[SECRET]")


def test_light_traffic_fills_packs_as_heavy_traffic_does(tmp_path):
    rig = Rig()
    exchanges = [rig.exchange(ask(random.Random(n).randbytes(1_000).hex())) for n in range(100)]
    store = write(exchanges, tmp_path / "ledger.db", batch=1)
    assert (sql("SELECT count(*) FROM packs", store=store), verified(store).ok) == ([(4,)], True)
