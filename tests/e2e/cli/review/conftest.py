import pytest

from support.bodies import LOOP
from support.reviews import Project, finding


@pytest.fixture
def project(tmp_path, upstream, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = Project(tmp_path, upstream)
    made.write("a.js", LOOP + "\n")
    made.write("b.js", "const half = n / 0;\n")
    made.drafts = {
        "a.js": [finding("  use(x);", "x may be null")],
        "b.js": [finding("const half = n / 0;", "It divides by zero")],
    }
    return made
