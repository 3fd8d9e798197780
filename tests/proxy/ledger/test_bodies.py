import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopdiff.integrity.errors import InputError
from hopdiff.integrity.jsontext.pieces import outline
from hopdiff.proxy.ledger.bodies import Packer, chunks, open_blob
from support.bodies import ask, encode


def unpacked(packer, parts):
    return b"".join(chunks(parts, lambda address: open_blob(address, packer.new.get(address))))


@given(st.lists(st.text(max_size=80), max_size=60), st.sampled_from([None, 1]))
def test_a_body_comes_back_byte_for_byte(texts, indent):
    packer, body = Packer(100), json.dumps(ask(*texts), indent=indent).encode()
    assert unpacked(packer, packer.pack(body, outline(body), [])) == body


def test_a_new_turn_costs_little_more_than_its_own_message():
    packer, texts = Packer(10_000), [f"Message {n}. " * 20 for n in range(401)]
    for length in (400, 401):
        known, body = len(packer.new), encode(ask(*texts[:length]))
        parts = packer.pack(body, outline(body), [])
    assert (len(packer.new) - known <= 6, len(parts) <= 13, unpacked(packer, parts)) == (
        True,
        True,
        body,
    )


def test_a_key_is_taken_out_before_anything_is_stored():
    packer, body = Packer(100), encode(ask("Use key-0123456789 for this. " * 5))
    parts = packer.pack(body, outline(body), ["key-0123456789"])
    assert unpacked(packer, parts) == body.replace(b"key-0123456789", b"[SECRET]")


def test_a_blob_must_be_what_its_address_says():
    packer = Packer(100)
    (first,), (second,) = (packer.pack_whole(letter * 99) for letter in (b"a", b"b"))
    for data, problem in [
        (None, "missing"),
        (b"junk", "damaged"),
        (packer.new[second[1:]], "damaged"),
    ]:
        with pytest.raises(InputError, match=f"blob {first[1:13]} is {problem}"):
            open_blob(first[1:], data)
