import subprocess
import sys

import pytest

from hopdiff.integrity import InputError, scrub
from hopdiff.proxy.config.rules import RuleSettings
from hopdiff.proxy.config.settings import load_config
from hopdiff.proxy.config.toml_file import load_settings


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
        "import sys; from hopdiff.proxy.config.rules import RuleSettings;"
        "RuleSettings(preset='phone').rule(); print('phonenumbers' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
