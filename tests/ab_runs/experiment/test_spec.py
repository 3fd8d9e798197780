import pytest

from hopdiff.ab_runs.experiment.spec import read_cases, read_sources
from hopdiff.integrity import InputError

TABLE = 'name,files,fabricated_if\none,a.js;b.js,"never, ever"\n\n,c.js,\n'


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        'Name; Files ;fabricated_if\none;"a.js;b.js";never, ever\n;;\n;c.js\n',
        '{"name": "one", "files": ["a.js", "b.js"], "fabricated_if": "never, ever"}\n\n\n'
        '{"files": "c.js", "quote": null}',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "cases").write_bytes(text.encode())
    assert [(c.name, c.files, c.fabricated_if) for c in read_cases(tmp_path / "cases")] == [
        ("one", ("a.js", "b.js"), "never, ever"),
        ("line 4", ("c.js",), None),
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("name,filse\na,b\n", "line 2: unknown key 'filse'; did you mean 'files'"),
        ("name,files\na,b,c\n", "line 2: it has more cells"),
        ('name,files\na,"b\n', "not valid CSV"),
        ('{"files": "a"}\n{"files"', "line 2: expected one JSON object"),
        ("name,files\n", "it has no case"),
        ('[\n{"files": "a"}\n]', "line 1: expected one JSON object"),
        ("files,fabricated_if\na,(\n", "line 2: fabricated_if"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, complaint):
    (tmp_path / "cases").write_text(text)
    with pytest.raises(InputError, match=complaint):
        list(read_cases(tmp_path / "cases"))


def test_folders_and_globs_give_a_projects_own_text_files(tmp_path):
    for name in ("a.js", "lib/b.js", "lib/c.py", ".env", "node_modules/d.js", "[e].js"):
        (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / name).write_text(name)
    (tmp_path / "src/logo.png").write_bytes(b"\0PNG")
    assert list(read_sources(["src"], tmp_path)) == [
        f"src/{name}" for name in ("[e].js", "a.js", "lib/b.js", "lib/c.py")
    ]
    assert list(read_sources(["src/lib/**/*.js", "src/[e].js", "src/lib/b.js"], tmp_path)) == [
        "src/lib/b.js",
        "src/[e].js",
    ]
    assert list(read_sources([f"{tmp_path}/src/*/*.py"], tmp_path)) == ["lib/c.py"]
    with pytest.raises(InputError, match="no text file"):
        read_sources(["src/*.rs"], tmp_path)
