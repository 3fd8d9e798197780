import json

import pytest

from hopdiff.integrity.redaction.bodies import conceal


@pytest.mark.parametrize(
    ("url", "stored"),
    [
        ("https://bob:hunter2@a.example/sse", "https://bob:[SECRET]@a.example/sse"),
        ("https://a.example/?v=1&api_key=abc&x=2", "https://a.example/?v=1&api_key=[SECRET]&x=2"),
        ("https://a.example:8443/a@b?page=2", "https://a.example:8443/a@b?page=2"),
    ],
)
@pytest.mark.parametrize("field", ["url", "server_url", "fileUri"])
def test_a_login_in_a_url_field_is_not_stored(field, url, stored):
    body = json.dumps({"mcp_servers": [{field: url}]}).encode()
    assert json.loads(conceal(body, [])) == {"mcp_servers": [{field: stored}]}
