"""Measure the matchers: phone numbers and passwords found, alerts on source, and speed.

    python -m benchmarks.matching [--show] [--passwords FILE] [FOLDER ...]

The folders hold ordinary source. The default is Python's own library, without its tests.
The file lists passwords that people chose, one a line.
"""

import argparse
import sysconfig
import time
import tracemalloc
from collections.abc import Iterator, Sequence
from pathlib import Path

import phonenumbers
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from hopdiff.integrity import PRESETS, Pattern, Words
from hopdiff.integrity.rules.presets import phones_of
from hopdiff.integrity.rules.ranges import Matcher

SUFFIXES = {".c", ".go", ".h", ".js", ".pl", ".pm", ".py", ".rb", ".rs", ".sh", ".toml", ".ts"}
LEFT_OUT = {"site-packages", "test", "tests"}
MATCHERS = {
    "words": Words(["Zephyrine", "Blue Heron Ltd"]),
    "pattern": Pattern(r"\bACME-\d+\b"),
    **PRESETS,
    "phone, 3 regions": phones_of(["ES", "CH", "IN"]),
}

PASSWORD_PLACES = [
    "# mail\r\nEMAIL_HOST_PASSWORD=§\r\nEMAIL_PORT=587\r\n",
    "export NEO4J_PASS='§'",
    "sudo BORG_PASSPHRASE=§ borg list",
    "services:\n  db:\n    environment:\n      MARIADB_PASSWORD: §\n    ports: [3306]\n",
    "stringData:\n  username: app\n  password: '§'\n",
    "mqtt:\n  broker: 10.0.0.2\n  password: §\n",
    "[pypi]\nusername = ann\npassword = §\n",
    "[registry]\nadmin-password = '§' # temporary\n",
    "jdbc.user=shop\njdbc.password=§\n",
    '{\n  "host": "db",\n  "dbPassword": "§"\n}',
    "Host=db;Port=5432;Username=app;Password=§",
    "mysqldump --single-transaction -uroot -p§ shop > shop.sql",
    "wget --user ann --password § ftp://files/a",
    "ftp.login(user='ann', passwd='§')",
    'val keystorePassword = "§"',
    "const config = { user: 'ann', password: '§' };",
    "DATABASES = {'default': {'USER': 'app', 'PASSWORD': '§'}}",
    '<Resource username="app" password="§" maxTotal="8"/>',
    'wpa_passphrase=§\nssid="office"',
    "The admin password is §",
]


def national_examples() -> Iterator[tuple[str, str]]:
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        for kind in (PhoneNumberType.FIXED_LINE, PhoneNumberType.MOBILE):
            if number := phonenumbers.example_number_for_type(region, kind):
                yield region, phonenumbers.format_number(number, PhoneNumberFormat.NATIONAL)


def finds_whole(matcher: Matcher, value: str) -> bool:
    text = f"It is {value} now."
    return [text[start:end] for start, end in matcher(text)] == [value]


def read_sources(folders: Sequence[Path]) -> dict[Path, str]:
    return {
        path: path.read_text(encoding="utf-8", errors="replace")
        for folder in folders
        for path in sorted(folder.rglob("*"))
        if path.suffix in SUFFIXES
        and path.is_file()
        and LEFT_OUT.isdisjoint(path.relative_to(folder).parts)
    }


def best_seconds(matcher: Matcher, texts: Sequence[str]) -> float:
    runs = []
    for _ in range(3):
        start = time.process_time()
        for text in texts:
            list(matcher(text))
        runs.append(time.process_time() - start)
    return min(runs)


def report_national_examples() -> None:
    examples = list(national_examples())
    alone = sum(finds_whole(PRESETS["phone"], number) for _, number in examples)
    with_region = sum(finds_whole(phones_of([region]), number) for region, number in examples)
    print(f"Of {len(examples)} national examples: {alone} found, {with_region} with regions\n")


def report_passwords(passwords: Sequence[str]) -> None:
    decorated = [f"{password.capitalize()}{n % 100}!" for n, password in enumerate(passwords)]
    for label, values in (("as listed", passwords), ("as in Summer26!", decorated)):
        found = sum(
            (place.index("§"), place.index("§") + len(value))
            in PRESETS["secret"](place.replace("§", value))
            for place in PASSWORD_PLACES
            for value in values
        )
        print(f"Passwords found whole, {label}: {found / len(values) / len(PASSWORD_PLACES):.1%}")


def report_sources(sources: dict[Path, str], show: bool) -> None:
    texts = list(sources.values())
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    lines = [line for text in texts[:200] for line in text.splitlines()][:50_000]
    print(f"{megabytes:.1f} MB in {len(texts)} files")
    print(f"{'':18}{'matches':>8}{'MB/s':>8}{'µs a line':>11}")
    for name, matcher in MATCHERS.items():
        matches = sum(len(list(matcher(text))) for text in texts)
        speed = megabytes / best_seconds(matcher, texts)
        each = best_seconds(matcher, lines) / len(lines) * 1e6
        print(f"{name:18}{matches:8}{speed:8.0f}{each:11.1f}")
    for path, text in sources.items() if show else ():
        for start, end in PRESETS["secret"](text):
            print(f"{path}: {text[max(start - 30, 0) : end][:90]!r}")


def report_one_long_letter() -> None:
    text = "Straße " + "The quick fox ran on.\n" * 950_000 + "Zephyrine"
    seconds = best_seconds(MATCHERS["words"], [text])
    tracemalloc.start()
    list(MATCHERS["words"](text))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"\nOne ß and one match in {len(text) / 1e6:.0f} MB: {seconds:.2f} s, {peak / 1e6:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders", nargs="*", type=Path, default=[Path(sysconfig.get_path("stdlib"))]
    )
    parser.add_argument("--show", action="store_true", help="print what `secret` matched")
    parser.add_argument("--passwords", type=Path, help="measure how many of these are found")
    arguments = parser.parse_args()
    if not (sources := read_sources(arguments.folders)):
        parser.error("these folders hold no source files")
    report_national_examples()
    if arguments.passwords:
        report_passwords(arguments.passwords.read_text(encoding="utf-8-sig").split())
    report_sources(sources, arguments.show)
    report_one_long_letter()


if __name__ == "__main__":
    main()
