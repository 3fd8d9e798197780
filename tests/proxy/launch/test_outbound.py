import ssl

import certifi
import pytest
import trustme

from hopdiff.proxy.launch.outbound import exempting_hopdiff, write_trust_bundle


@pytest.mark.parametrize(
    ("environment", "hosts"),
    [
        ({"NO_PROXY": "a"}, None),
        ({"HTTPS_PROXY": "p"}, "127.0.0.1"),
        ({"http_proxy": "p"}, "127.0.0.1"),
        ({"http_proxy": "", "HTTP_PROXY": "p"}, "127.0.0.1"),
        ({"ALL_PROXY": "p", "NO_PROXY": "a"}, "a,127.0.0.1"),
        ({"HTTP_PROXY": "p", "no_proxy": "*"}, None),
    ],
)
def test_loopback_bypasses_a_corporate_proxy(environment, hosts):
    expected = dict.fromkeys(["no_proxy", "NO_PROXY"], hosts) if hosts else {}
    assert exempting_hopdiff(environment) == expected


def authority_at(path):
    authority = trustme.CA()
    path.write_bytes(authority.private_key_pem.bytes() + authority.cert_pem.bytes())
    return ssl.PEM_cert_to_DER_cert(authority.cert_pem.bytes().decode())


def trusted_by(file):
    return set(ssl.create_default_context(cafile=file).get_ca_certs(binary_form=True))


def test_it_holds_every_authority_that_the_tool_had_and_no_key(tmp_path):
    names = ["own", "company", "requests", "node"]
    authorities = {authority_at(tmp_path / name) for name in names}
    environment = {
        "REQUESTS_CA_BUNDLE": tmp_path / "requests",
        "NODE_EXTRA_CA_CERTS": tmp_path / "node",
    }
    bundle = write_trust_bundle(
        tmp_path / "own", tmp_path / "company", environment | {"SSL_CERT_FILE": "gone"}
    )
    assert trusted_by(bundle) >= authorities | trusted_by(certifi.where())
    assert "PRIVATE" not in bundle.read_text()


def test_it_does_not_grow_when_the_shell_already_names_it(tmp_path):
    authority_at(tmp_path / "own")
    bundle = write_trust_bundle(tmp_path / "own", None, {})
    first = bundle.read_bytes()
    assert (
        write_trust_bundle(tmp_path / "own", None, {"SSL_CERT_FILE": bundle}).read_bytes() == first
    )
    assert len(list(tmp_path.iterdir())) == 2


def test_a_second_proxy_leaves_the_first_ones_bundle_alone(tmp_path):
    _, company = authority_at(tmp_path / "own"), authority_at(tmp_path / "company")
    first = write_trust_bundle(tmp_path / "own", tmp_path / "company", {})
    second = write_trust_bundle(tmp_path / "own", None, {})
    assert (company in trusted_by(first), company in trusted_by(second)) == (True, False)


def test_an_upstream_is_not_trusted_on_mitmproxys_word(tmp_path):
    own, company = authority_at(tmp_path / "own"), authority_at(tmp_path / "company")
    bundle = write_trust_bundle(tmp_path / "own", tmp_path / "company", {}, for_upstreams=True)
    assert (own in trusted_by(bundle), company in trusted_by(bundle)) == (False, True)
