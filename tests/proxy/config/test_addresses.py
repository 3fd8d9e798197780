import pytest

from hopdiff.integrity.errors import InputError
from hopdiff.proxy.config.addresses import Address, is_loopback, parse_url


@pytest.mark.parametrize(
    ("text", "address"),
    [
        (" http://h:80/", "h:80"),
        (":0", "127.0.0.1:0"),
        ("8787", "127.0.0.1:8787"),
        ("[::1]:9", "[::1]:9"),
    ],
)
def test_an_address_as_people_type_it(text, address):
    assert str(Address.parse(text, "listen")) == address


@pytest.mark.parametrize("text", ["h", "h:", "h:65536", "h:-1", "h:８０"])
def test_an_address_with_no_usable_port(text):
    with pytest.raises(InputError, match=r"^listen: write .* as HOST:PORT"):
        Address.parse(text, "listen")


@pytest.mark.parametrize(
    "url", ["ftp://h/k3y", "h/k3y", "http://h?key=k3y", "http://u:k3y@h", "http://h:k3y"]
)
def test_a_wrong_url_is_never_repeated(url):
    with pytest.raises(InputError, match=r"^upstream: ") as error:
        parse_url(url, "upstream")
    assert "k3y" not in str(error.value)


def test_what_is_loopback():
    hosts = ["127.8.0.1", "::1", "LocalHost", "0.0.0.0", "localhost.example"]
    assert [is_loopback(host) for host in hosts] == [True, True, True, False, False]
