import ssl

import certifi
import pytest
import trustme
from yarl import URL

from hopdiff.integrity import InputError
from hopdiff.proxy.config.settings import OutboundSettings
from hopdiff.proxy.launch.outbound import Proxies, write_trust_bundle
from hopdiff.proxy.server.upstream import proxy_for

PROXY = "http://p:3128"


@pytest.mark.parametrize(
    ("environment", "url", "proxy"),
    [
        ({"HTTPS_PROXY": PROXY}, "https://h", PROXY),
        ({"HTTPS_PROXY": PROXY}, "http://h", None),
        ({"HTTPS_PROXY": "http://other", "https_proxy": PROXY}, "https://h", PROXY),
        ({"ALL_PROXY": PROXY}, "https://h", PROXY),
        ({"all_proxy": "socks5://s", "HTTPS_PROXY": "p:3128"}, "https://h", PROXY),
        ({"ALL_PROXY": PROXY}, "http://localhost:1", None),
        ({"ALL_PROXY": PROXY, "NO_PROXY": "*"}, "https://h", None),
        ({"ALL_PROXY": PROXY, "NO_PROXY": "a, .corp"}, "https://h.corp", None),
        ({"ALL_PROXY": PROXY, "NO_PROXY": "*.corp"}, "https://h.corp", None),
        ({"ALL_PROXY": PROXY, "NO_PROXY": "corp"}, "https://hcorp", PROXY),
        ({"ALL_PROXY": PROXY, "no_proxy": "h:8443"}, "https://h:8443", None),
        ({"ALL_PROXY": PROXY, "no_proxy": "h:8443"}, "https://h", PROXY),
        ({"ALL_PROXY": PROXY, "no_proxy": "10.0.0.0/8"}, "https://10.1.2.3", None),
    ],
)
def test_the_proxy_that_is_shown_is_the_one_that_is_used(monkeypatch, environment, url, proxy):
    url, proxies = URL(url), Proxies(environment)
    assert proxies.to(url) == (proxy and URL(proxy))
    for name, value in proxies.for_hopdiff([url]).items():
        monkeypatch.setenv(name, value)
    assert proxy_for(OutboundSettings(proxy="environment"), url.scheme, url.host) == proxy


def test_a_socks_proxy_is_refused_and_not_skipped():
    with pytest.raises(InputError, match="SOCKS; set https_proxy") as refusal:
        Proxies({"ALL_PROXY": "socks5://me:hunter2@s"}).to(URL("https://h"))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("environment", "hosts"),
    [
        ({"NO_PROXY": "a"}, None),
        ({"HTTPS_PROXY": "p"}, "127.0.0.1"),
        ({"http_proxy": "p"}, "127.0.0.1"),
        ({"ALL_PROXY": "p", "NO_PROXY": "a"}, "a,127.0.0.1"),
        ({"HTTP_PROXY": "p", "no_proxy": "*"}, None),
    ],
)
def test_loopback_bypasses_a_corporate_proxy(environment, hosts):
    expected = dict.fromkeys(["no_proxy", "NO_PROXY"], hosts) if hosts else {}
    assert Proxies(environment).for_the_command() == expected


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
