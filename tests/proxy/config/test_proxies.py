from itertools import product

import pytest
from yarl import URL

from hopdiff.integrity import InputError
from hopdiff.proxy.config.proxies import Proxies, proxy_choice
from hopdiff.proxy.config.settings import OutboundSettings

PROXY = "http://p:3128"
HOSTS = ["corp", "api.corp", "a.api.corp", "apicorp", "API.Corp", "10.1.2.3", "[fd00::1]"]
URLS = [f"{s}://{h}{port}" for s, h, port in product(["http", "https"], HOSTS, ["", ":8443"])]
NAMED = [
    {},
    {"HTTPS_PROXY": PROXY},
    {"http_proxy": "p:3128"},
    {"ALL_PROXY": "me:secret@p"},
    {"all_proxy": "https://all", "HTTPS_PROXY": PROXY},
    {"HTTPS_PROXY": "http://other", "https_proxy": PROXY},
    {"HTTPS_PROXY": "http://other", "https_proxy": "", "ALL_PROXY": PROXY},
    {"ALL_PROXY": PROXY, "NO_PROXY": "corp", "no_proxy": ""},
    {"ALL_PROXY": PROXY, "NO_PROXY": "corp", "no_proxy": "apicorp"},
]
EXEMPT = [
    *("*", "a,*", ",", "corp", "CORP", ".corp", "x, api.corp ,y", "corp:8443", ".corp:8443"),
    *("api.corp:1", "https://api.corp", "http://corp:8443", "all://corp", "all://*.corp"),
    *("10.1.2.3", "10.1.2.3:8443", "10.1.2", "fd00::1"),
]
ONLY_HTTPX2_READS = ["*.corp", "10.0.0.0/8", "10.9.0.0/16", "fd00::/8", "[fd00::1]:8443", "a:b"]


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
def test_the_proxy_is_the_one_that_the_sdks_would_use(monkeypatch, library):
    httpx = pytest.importorskip(library)

    def transport(proxy=None, **options):
        used = proxy and str(URL(str(proxy.url)).origin())
        return httpx.MockTransport(lambda request: httpx.Response(200, json=[used]))

    # The client chooses among transports as usual, and each only says which proxy it was made for.
    monkeypatch.setattr(f"{library}._client.HTTPTransport", transport)
    exempt = EXEMPT + (ONLY_HTTPX2_READS if library == "httpx2" else [])
    for environment in NAMED + [{"ALL_PROXY": PROXY, "NO_PROXY": entry} for entry in exempt]:
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            client, ours = httpx.Client(), proxy_choice(OutboundSettings(proxy="environment"))
        for url in URLS:
            proxy = ours(URL(url))
            assert proxy == Proxies(environment).to(URL(url)), (environment, url)
            assert [proxy and str(proxy.origin())] == client.get(url).json(), (environment, url)


@pytest.mark.parametrize(
    ("exempt", "url"),
    [("", "http://localhost:1"), ("", "http://[::1]"), ("h:443", "https://h"), ("a h", "http://h")],
)
def test_it_is_direct_where_httpx_alone_would_use_the_proxy(exempt, url):
    assert Proxies({"ALL_PROXY": PROXY, "NO_PROXY": exempt}).to(URL(url)) is None


def test_a_socks_proxy_is_refused_only_where_it_would_be_used():
    proxies = Proxies({"ALL_PROXY": "socks5://me:hunter2@s", "HTTP_PROXY": PROXY, "NO_PROXY": "a"})
    assert (proxies.to(URL("http://h")), proxies.to(URL("https://a"))) == (URL(PROXY), None)
    with pytest.raises(InputError, match="SOCKS; set https_proxy") as refusal:
        proxies.to(URL("https://h"))
    assert "hunter2" not in str(refusal.value)
