"""These texts of 200 KB are built to make a scanner slow."""

import random

SIZE = 200_000
_UNITS = [
    *"`~([{<>\"'\\/*_.-=:;$@# \t\n\r1a雪",
    *"a\n|a\n\n|a |`a|` |``` |```\n|```a\n|x ```\n|> |> ```\n|- |1:\n|> - |    a\n".split("|"),
    *"a(|a( |a[ |a= |a; |a;\n|a.|a/|a_|aB|a@|a:|a-|a.a:|if ( |= |a) |int |http://".split("|"),
    *'/* |"""\n|<!--|<<AB |<a |<code>|<file>\n|</a><b>|@@ -1,9 +1,9 @@\n|<<<<<<< \n'.split("|"),
    *"SELECT |sudo |a -b |at a|10:10:10 | 'a|\\\"".split("|"),
    *"<output>|<output>\n|<data>\n|<data>\nf();\n</data>\n|</output>|Output:\n|Exit code 1\n".split(
        "|"
    ),
    *"    1\n\n|    a@b.cd\n|    Tel: 1\n\n|    1 rue |    a,|to: a\n|    # A a|PRIVATE KEY".split(
        "|"
    ),
]


def _noise(alphabet: str) -> str:
    return "".join(random.Random(1).choices(alphabet, k=SIZE))


PATHOLOGICAL = {repr(unit): (unit * SIZE)[:SIZE] for unit in _UNITS} | {
    "rising backticks": " ".join("`" * length for length in range(1, 630)),
    "distinct short lines": "\n".join(f"{number:x}" for number in range(41_000)),
    "distinct tags": "".join(f"<t{number} path=a>" for number in range(14_000)) + "</",
    "distinct unclosed output tags": "".join(f"<out{number}>a" for number in range(18_000)) + "</",
    "long indented lines": ("    " + "1" * 296 + "\n") * 660,
    "keys": ("-----BEGIN PRIVATE KEY-----\n" + "A" * 21 + "\n") * 4_000,
    "punctuation": _noise("`([{<>\"'/*_.=:;$ a\n"),
    "punctuation on one line": _noise("([{)<>/*_.=:;$ a"),
    "tiny random lines": _noise("abcdefghijklmnop(;=\n\n\n\n\n\n\n\n"),
}
