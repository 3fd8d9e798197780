import re
import subprocess
import sys
import tomllib

import pytest
from msgspec import inspect
from msgspec.structs import asdict

from hopdiff.integrity import InputError, scrub
from hopdiff.proxy.config.settings import (
    Address,
    Config,
    RuleSettings,
    is_loopback,
    load_config,
    parse_url,
)
from hopdiff.proxy.config.toml_file import load_settings
from support.bodies import ROOT

EXAMPLE = ROOT / "config.example.toml"
ROUTE = '[[route]]\nupstream = "http://127.0.0.1:1"\n'
RULE = '[[rule]]\nname = "clients"\n'


def test_the_example_is_safe_and_shows_the_defaults():
    config, defaults = load_config(EXAMPLE), Config()
    assert not any(route.faults for route in config.routes)
    for section in tomllib.loads(EXAMPLE.read_text()).keys() - {"route", "rule"}:
        assert asdict(getattr(config, section)) == asdict(getattr(defaults, section))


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


@pytest.fixture
def rule_from(tmp_path):
    def load(text):
        (tmp_path / "rule.toml").write_text(text)
        return load_settings(tmp_path / "rule.toml", RuleSettings).rule()

    return load


@pytest.mark.parametrize(
    ("text", "restores", "reaches_results", "in_code"),
    [
        ('words = ["a"]', True, True, "alert"),
        ('words = ["a"]\nrestore = false', False, False, "alert"),
        ('words = ["a"]\nreplace = ""', False, False, "keep"),
        ('words = ["a"]\nreplace = "[A]"\nrestore = true', True, True, "keep"),
        ('preset = "secret"', True, True, "omit"),
        ('preset = "secret"\nreplace = "[A]"', False, False, "alert"),
        ('preset = "secret"\nreplace = "[A]"\nrestore = true', True, True, "omit"),
    ],
)
def test_the_defaults(rule_from, text, restores, reaches_results, in_code):
    rule = rule_from(text)
    assert (bool(rule.stand_ins), rule.tool_results, rule.in_code) == (
        restores,
        reaches_results,
        in_code,
    )


def test_rules_with_no_name_get_different_ones(tmp_path):
    rules = ['words = ["a"]', 'words = ["b"]', 'name = "words-2"\npattern = "c"', 'pattern = "d"']
    (tmp_path / "a.toml").write_text("".join(f"[[rule]]\n{rule}\n" for rule in rules))
    names = [rule.name for rule in load_config(tmp_path / "a.toml").compile_rules()]
    assert names == ["words", "words-3", "words-2", "pattern"]


def test_regions_add_national_forms_in_either_case(rule_from):
    rule = rule_from('preset = "phone"\nregions = ["es", "CH"]\nrestore = false')
    text = "Call 612 34 56 78, 079 123 45 67 or +44 20 7946 0958 today."
    assert scrub(text, [rule]) == "Call [PHONE], [PHONE] or [PHONE] today."
    assert rule.finds_data


def test_an_empty_list_of_regions_adds_nothing(rule_from):
    rule = rule_from('preset = "phone"\nregions = []\nrestore = false')
    assert scrub("Call 612 34 56 78 or 415-555-0142.", [rule]) == "Call 612 34 56 78 or [PHONE]."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('preset = "phone"\nregions = ["Spain"]', "\"phone\": unknown region 'Spain'; use two-"),
        ('preset = "phone"\nregions = ["uk"]', 'did you mean "GB"'),
        ('preset = "phone"\nregions = "ES"', "regions: expected a list"),
        ('preset = "iban"\nregions = ["ES"]', 'regions only goes with preset = "phone"'),
        ('name = "n"\nwords = ["a"]\nregions = []', 'regions only goes with preset = "phone"'),
    ],
)
def test_a_mistake_in_regions_is_one_clear_line(rule_from, text, message):
    with pytest.raises(InputError, match=message) as error:
        rule_from(text)
    assert "\n" not in str(error.value)


def test_a_rule_without_regions_does_not_load_phonenumbers():
    script = (
        "import sys; from hopdiff.proxy.config.settings import RuleSettings;"
        "RuleSettings(preset='phone').rule(); print('phonenumbers' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
