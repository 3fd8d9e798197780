import json
import random
import string

import pytest

from hopdiff.integrity.redaction.bodies import conceal
from hopdiff.integrity.rules.secrets import find_secrets, may_hold_a_secret

MAY_HOLD = may_hold_a_secret("never-in-these-texts")


def noise(length, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def found(text):
    return [text[start:end] for start, end in find_secrets(text)]


def check(text, secret):
    """The secret is found, the quick test agrees, and a stored body loses it and stays JSON."""
    assert found(text) == [secret]
    assert MAY_HOLD(text.encode())
    for ensure_ascii in (True, False):
        body = json.dumps({"content": text}, ensure_ascii=ensure_ascii).encode()
        assert MAY_HOLD(body)
        assert json.loads(conceal(body, [])) == {"content": text.replace(secret, "[SECRET]")}


@pytest.mark.parametrize(
    "key",
    [
        "AQ." + "Ab8_-" + noise(45),
        "ABSK" + noise(120) + "+/a=",
        "bedrock-api-key-" + noise(300) + "==",
        "ghs_" + f"1234567_eyJ{noise(30)}.eyJ{noise(200)}.{noise(80)}-_a",
        "github_pat_" + f"{noise(22)}_{noise(59)}",
        "glpat-" + noise(20),
        "glpat-" + noise(40) + ".01.1a0b2c3d4",
        "glrt-" + f"t1_{noise(30)}.0w1a2b3c4",
        *(f"gl{kind}-{noise(24)}" for kind in ("dt", "cbt", "ptt", "oas", "agent", "soat")),
    ],
)
@pytest.mark.parametrize("frame", ["Use {}.", 'API_KEY="{}"', "https://ci:{}@git.example/x"])
def test_a_key_is_found_whole_and_once(key, frame):
    check(frame.format(key), key)


@pytest.mark.parametrize(
    ("frame", "password"),
    [
        ("postgres://app:{}@db.example:5432/app", "hunter2"),
        ("Try redis://:{}@10.0.0.5 now", "p%40ss-w0rd"),
        ("mongodb+srv://ann@corp.example:{}@cluster.example", "pässw@rt!9"),
        ('url = "amqp://app:{}@[::1]"', "correct-horse"),
    ],
)
def test_a_password_in_a_url(frame, password):
    check(frame.format(password), password)


@pytest.mark.parametrize(
    "frame",
    [
        "export AWS_SECRET_ACCESS_KEY={}",
        "aws_secret_access_key = {}\n",
        '{{"SecretAccessKey": "{}"}}',
        "client_secret:\t'{}'",
        'os.environ["AZURE_OPENAI_KEY"] = "{}"',
        'token: str = "{}"',
        'setenv("DB_PASSWORD", "{}")',
        "Authorization: Bearer {}",
        "cache_key=1,EXCHANGE_TOKEN={}",
        "API_KEY_STAGING={}",
        "--api-key {} --verbose",
        "My API key is {}.",
        "the secret MINIO_SECRET_ACCESS_KEY = {}",
        "https://host.example/?access_token={}&page=2",
        "https://host.example/?access_token={}&amp;page=2",
        "TOKEN={}&&make",
        "- name: AWS_SECRET_ACCESS_KEY\n  value: {}\n",
        '{{"name": "DB_PASSWORD", "value": "{}"}}',
    ],
)
@pytest.mark.parametrize(
    "value", [noise(19) + "/+" + noise(19, seed=1), noise(32, "0123456789abcdef")]
)
def test_a_random_value_given_to_a_secret_name(frame, value):
    check(frame.format(value), value)


@pytest.mark.parametrize("alphabet", [string.ascii_letters + "+/", string.ascii_lowercase])
def test_nearly_every_random_value_looks_random(alphabet):
    values = [noise(40, alphabet + string.digits, seed) for seed in range(300)]
    assert sum(found(f"SECRET={value}") == [value] for value in values) >= 295


@pytest.mark.parametrize(
    "margin",
    [
        "",
        "{:6}\t",
        "{:>4}→",
        "{}: ",
        "{} | ",
        "+",
        "-",
        "> ",
        "# ",
        "deploy/keys/production.pem:{}:",
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "headers", [[], ["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0F", ""]]
)
def test_a_private_key_behind_a_margin(margin, line_end, headers):
    label = "RSA PRIVATE KEY-----"
    lines = [f"-----BEGIN {label}", *headers, noise(64), noise(64), "Ab1=", f"-----END {label}"]
    text = line_end.join(
        margin.format(n) + line for n, line in enumerate([*lines, "next"], start=8)
    )
    check(text, text[text.index("-----BEGIN") : text.rindex(label) + len(label)])


@pytest.mark.parametrize(
    "text",
    [
        "AWS_SECRET_ACCESS_KEY=your-secret-access-key-here",
        "AWS_SECRET_ACCESS_KEY=${AWS_SECRET_ACCESS_KEY} TOKEN=$GITHUB_ACCESS_TOKEN",
        "API_KEY=" + "x" * 40,
        "The token is workspace-scoped.",
        '__all__ = ["ClientSecret", "LiveTranscriptionOptions"]',
        "token = self._tokenizer.next_token",
        "secret = b64_hmac_sha256_v2(key)",
        "passphrase: PassphraseCallableT | None",
        'secret_key = "django-insecure-change-me-in-production"',
        "private_key: ed25519.Ed25519PrivateKey",
        'password = "pbkdf2_sha256$..."',
        f"API_KEY_ID={noise(32)}",
        "PASSWORD=/run/secrets/db_password",
        f'sha256 = "{noise(64, "0123456789abcdef")}"',
        f'PUBLIC_KEY="{noise(40)}", "nextPageToken": "{noise(40)}"',
        "postgres://user:password@host and mysql://root:${DB_PASSWORD}@db",
        "https://ann:****@host, ftp://%s:%s@host and amqp://guest:guest@host",
        "https://host.example:8443?to=ann@example.com",
        "see FAQ.How_to_configure_the_proxy_for_your_team",
        'if line == "-----BEGIN ' + 'PRIVATE KEY-----":\n    2: read_key()',
    ],
)
def test_ordinary_source_holds_no_secret(text):
    assert found(text) == []


def test_a_bare_password_may_hold_an_ampersand():
    check("DB_PASSWORD=Xk9#mQ2$vL7!pR4&wZ8t\nPORT=1", "Xk9#mQ2$vL7!pR4&wZ8t")
