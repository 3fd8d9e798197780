import subprocess
import sys

import pytest

from hopdiff.integrity import InputError
from hopdiff.proxy.config.locations import data_folder, digest_key, kept_key

RACE = """import sys
from hopdiff.proxy.config import locations
for folder in sys.stdin:
    locations.data_folder = lambda: locations.Path(folder.strip())
    print(locations.kept_key().hex(), flush=True)"""


def test_processes_that_start_together_end_up_with_one_key(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    racers = [subprocess.Popen([sys.executable, "-c", RACE], **pipes) for _ in range(4)]
    try:
        for number in range(100):
            for racer in racers:
                print(tmp_path / str(number), file=racer.stdin)
            keys = {racer.stdout.readline().strip() for racer in racers}
            assert keys == {(tmp_path / str(number) / "digest.key").read_bytes().hex()}
    finally:
        for racer in racers:
            racer.communicate()


def test_the_key_is_private_and_is_the_one_that_digests_use():
    assert kept_key() == digest_key() == (data_folder() / "digest.key").read_bytes()
    assert (data_folder() / "digest.key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_key_file_gives_one_key_however_its_line_ends(tmp_path, ending):
    (tmp_path / "key").write_bytes(f"{'ab' * 16}{ending}".encode())
    assert kept_key(tmp_path / "key") == b"ab" * 16


def test_a_missing_or_short_key_file_is_named(tmp_path):
    with pytest.raises(InputError, match="key: No such file"):
        kept_key(tmp_path / "key")
    (tmp_path / "key").write_text("short")
    with pytest.raises(InputError, match="needs 32 bytes"):
        digest_key(tmp_path / "key")


def test_where_no_key_can_be_kept_only_digests_do_without():
    (data_folder() / "digest.key").mkdir(parents=True)
    assert digest_key() != digest_key()
    with pytest.raises(InputError, match=r"set server\.key_file"):
        kept_key()


def test_all_of_a_key_file_counts_and_the_way_it_was_saved_does_not(tmp_path):
    def key_in(text):
        (tmp_path / "key").write_bytes(text.encode())
        return kept_key(tmp_path / "key")

    one, other = (f"# The key that all replicas of the proxy share.\n{c * 64}\n" for c in "ab")
    assert key_in(one) == key_in("\ufeff" + one.replace("\n", "\r\n")) != key_in(other)


def test_a_copy_of_the_data_folders_key_is_the_same_key(tmp_path):
    (tmp_path / "key").write_bytes(key := bytes(range(32)))
    assert kept_key(tmp_path / "key") == key
