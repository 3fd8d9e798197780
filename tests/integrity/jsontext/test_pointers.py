import pytest

from hopdiff.integrity.jsontext.pointers import pointer


@pytest.mark.parametrize(
    ("path", "written"),
    [
        ((), ""),
        (("a", 0), "/a/0"),
        (("",), "/"),
        (("a/b", "~1"), "/a~1b/~01"),
        (("\ud83d",), "/\ufffd"),
    ],
    ids=range(5),
)
def test_a_pointer(path, written):
    assert pointer(path) == written
