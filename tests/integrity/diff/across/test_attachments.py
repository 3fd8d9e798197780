import base64

import pytest

from support.translations import (
    CHAT,
    GEMINI,
    MESSAGES,
    RESPONSES,
    blocks,
    chat_image,
    compared,
    completion,
    contents,
    image,
    message,
    turns,
)

URL = "https://a.example/page"


@pytest.mark.parametrize(
    ("became", "verdict"),
    [
        ([chat_image()], "equivalent"),
        ([chat_image("data:image/png;base64,AAAB")], "corrupted"),
        ([chat_image("data:image/jpeg;base64,AAAA")], "corrupted"),
        ([chat_image(), chat_image()], "corrupted"),
        (blocks("data:image/png;base64,AAAA"), "corrupted"),
        ([], "corrupted"),
        ([chat_image(URL)], "unverified"),
    ],
)
def test_an_image_is_known_by_its_bytes_and_its_type(became, verdict):
    assert compared(turns(("user", [image()])), turns(("user", became))).verdict == verdict


def test_two_images_must_keep_their_order():
    sent = turns(("user", [image("AAAA"), image("BBBB")]))
    received = turns(("user", [chat_image("data:image/png;base64,BBBB"), chat_image()]))
    assert compared(sent, received).verdict == "corrupted"


@pytest.mark.parametrize(("api", "verdict"), [(MESSAGES, "altered"), (CHAT, "corrupted")])
def test_a_lost_sound_is_damage_only_where_it_had_a_place(api, verdict):
    sound = {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}}
    sent = contents(("user", [{"text": "Hear."}, sound]))
    assert compared(sent, turns(("user", "Hear.")), (GEMINI, api)).verdict == verdict


@pytest.mark.parametrize(("text", "verdict"), [(b"A note.", "equivalent"), (b"A.", "corrupted")])
def test_a_text_document_may_become_a_file(text, verdict):
    document = {"type": "document", "source": {"type": "text", "data": "A note."}}
    file = {"inlineData": {"mimeType": "text/plain", "data": base64.b64encode(text).decode()}}
    sent, received = turns(("user", [document])), contents(("user", [file]))
    assert compared(sent, received, (MESSAGES, GEMINI)).verdict == verdict


@pytest.mark.parametrize(
    ("pages", "verdict"),
    [
        ([(URL, "Page")], "equivalent"),
        ([(URL, "")], "altered"),
        ([(URL, "Other")], "corrupted"),
        ([(URL, "Page"), ("https://b.example", "")], "corrupted"),
        ([], "corrupted"),
    ],
)
def test_a_reply_keeps_the_pages_that_it_cites(pages, verdict):
    citation = {"type": "web_search_result_location", "url": URL, "title": "Page"}
    sent = message({"type": "text", "text": "So.", "citations": [citation]})
    notes = [{"type": "url_citation", "url_citation": {"url": u, "title": t}} for u, t in pages]
    received = completion(content="So.", annotations=notes)
    assert compared(sent, received, direction="response").verdict == verdict


@pytest.mark.parametrize(("start", "verdict"), [(4, "equivalent"), (0, "corrupted")])
def test_a_citation_backs_the_same_words(start, verdict):
    note = {"type": "url_citation", "url": URL, "start_index": 4, "end_index": 8}
    text = {"type": "output_text", "text": "No. Yes.", "annotations": [note]}
    sent = {"output": [{"type": "message", "content": [text]}], "status": "completed"}
    moved = {"url_citation": note | {"start_index": start, "end_index": start + 4}}
    received = completion(content="No. Yes.", annotations=[moved])
    assert compared(sent, received, (RESPONSES, CHAT), "response").verdict == verdict
