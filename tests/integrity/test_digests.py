import random

from hopdiff.integrity.digests import ResumingDigester, digest


def test_resuming_gives_the_plain_digest_whatever_was_changed():
    rng, digester = random.Random(1), ResumingDigester()
    body = rng.randbytes(16_384) * 4
    for _ in range(200):
        at = rng.randrange(len(body))
        body = rng.choice(
            [body + rng.randbytes(9_000), body[:at] + b"x" + body[at + 1 :], body[: at + 1]]
        )
        assert digester.digest(body) == digest(body)
