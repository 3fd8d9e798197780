import re
import tomllib

import pytest
from msgspec import inspect

from hopdiff.integrity import InputError
from hopdiff.proxy.config.settings import Config, load_config
from support.bodies import ROOT

EXAMPLE = ROOT / "config.example.toml"
ROUTE = '[[route]]\nupstream = "http://127.0.0.1:1"\n'
RULE = '[[rule]]\nname = "clients"\n'


def test_the_example_is_safe_and_shows_the_defaults():
    config, defaults = load_config(EXAMPLE), Config()
    assert not any(route.faults for route in config.routes)
    for section in tomllib.loads(EXAMPLE.read_text()).keys() - {"route", "rule"}:
        assert getattr(config, section) == getattr(defaults, section)


def setting_names(kind):
    yield from filter(None, [getattr(kind, "tag_field", None)])
    for field in getattr(kind, "fields", ()):
        yield field.encode_name
        yield from setting_names(field.type)
    for inner in (*getattr(kind, "types", ()), *filter(None, [getattr(kind, "item_type", None)])):
        yield from setting_names(inner)


def test_the_example_names_every_setting_and_no_other():
    named = re.findall(r"(?m)^(?:# )?\[+(\w+)\]|(?:^|^# |\", |{ )(\w+) = ", EXAMPLE.read_text())
    assert {table or key for table, key in named} == set(setting_names(inspect.type_info(Config)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[server]\nmod = "block"', "server: unknown key 'mod'; did you mean 'mode'?"),
        ('[server]\nmode = "Block"', "server: mode: unknown value 'Block'; did you mean 'block'?"),
        ('[server]\nlisten = "localhost"', "as HOST:PORT"),
        ('mode = "block"', "mode belongs in the table server"),
        ("[[rules]]", "unknown key 'rules'; did you mean 'rule'?"),
        ('[rule]\nname = "a"', "write [[rule]], with two brackets"),
        ("[[route]]", "route 1: upstream is missing"),
        ('[[route]]\nupstream = "api.example"', "route 1: upstream: expected a URL"),
        (ROUTE + ROUTE, 'two routes have the prefix "/"'),
        (ROUTE + 'allow = ["/model"]', 'like "request:/model"'),
        (ROUTE + 'faults = [{ kind = "drop-word" }]', "did you mean 'drop-words'?"),
        (ROUTE + 'faults = [{ kind = "drop-words", word = [] }]', "did you mean 'words'?"),
        (RULE, 'rule "clients": give exactly one of'),
        (RULE + 'words = "Ann"', 'rule "clients": words: expected a list in [ ]'),
        (RULE + 'words = [" "]', 'rule "clients": it has no words'),
        (RULE + 'words_file = "gone.txt"', "gone.txt: No such file"),
        (RULE + 'preset = "emails"', "did you mean 'email'?"),
        (RULE + "pattern = '(?<=a)b'", 'rule "clients": its pattern is not valid'),
        (RULE + "pattern = 'a*'", "can match nothing"),
        (RULE + 'pattern = "\\d"', "single quotes"),
        (RULE + "words = [“Ann”]", "straight quotes"),
    ],
)
def test_a_mistake_gets_one_line_with_the_place_and_the_fix(tmp_path, text, message):
    path = tmp_path / "c.toml"
    path.write_text(text, "utf-8")
    with pytest.raises(InputError) as error:
        load_config(path)
    assert str(error.value).startswith(f"{path}: ")
    assert message in str(error.value)
    assert "\n" not in str(error.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "c.toml"
    path.write_bytes(b"\xef\xbb\xbf" + EXAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    assert load_config(path) == load_config(EXAMPLE)

    path.write_text(EXAMPLE.read_text(), "utf-16")
    with pytest.raises(InputError, match="save the file as UTF-8"):
        load_config(path)
