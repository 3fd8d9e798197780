import json
import random
import string

import pytest

from hopdiff.integrity.redaction import conceal, without_secrets
from hopdiff.integrity.rules.secrets import find_secrets, may_hold_a_secret
from hopdiff.integrity.rules.stand_ins import StandIns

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


SETTINGS = [
    "DB_PASSWORD=@@",
    "SMTP_PASS=@@\r\nPORT=25\r\n",
    "\ufeffMYSQL_PWD=@@  # rotate this",
    "     3\tJWT_SECRET=@@\n     4\tPORT=1",
    "conf/.env:3:DB_PASSWORD_PROD='@@'",
    'export PGPASSWORD="@@"; psql',
    "PGPASSWORD=@@ psql -h db",
    "docker run -e POSTGRES_PASSWORD=@@ postgres",
    'environment:\n  - "MYSQL_ROOT_PASSWORD=@@"\n',
    "environment:\n  POSTGRES_PASSWORD: @@\n",
    "POSTGRES_PASSWORD: ${DB_PASSWORD:-@@}",
    "printf 'A=1\\nDB_PASS=@@\\nB=2' > .env",
    "ENV DB_PASSWORD @@",
    "- name: DB_PASSWORD\n  value: @@\n",
    "db:\n  user: app\n  password: @@ # ask (Ann)\n  port: 5432",
    "[client]\nuser = app\npassword = @@\n",
    "spring.datasource.password=@@\n",
    '[db]\npassword = "@@"\n',
    '{"user": "app", "password": "@@"}',
    '{"smtpPass":"@@"}',
    "<password>@@</password>",
    '<add key="DbPassword" value="@@" />',
    "requirepass @@",
    "Server=db;User Id=app;Password=@@;Initial Catalog=shop",
    "host=db user=app password=@@ dbname=shop",
    "jdbc:mysql://db/shop?user=app&password=@@&ssl=true",
    "mysql -u root -p@@ shop",
    "tool --password=@@ --verbose",
    "tool --db-password @@ --verbose",
    "helm install db --set auth.rootPassword=@@ chart",
    "keytool -storepass @@ -list",
    "PASSWORD_SMTP=@@",
    "sshpass -p '@@' ssh host",
    "redis-cli -h cache -a @@ ping",
    "curl -s -u ann:@@ localhost",
    "CREATE USER app IDENTIFIED BY '@@';",
    "create user 'app'@'%' identified with caching_sha2_password by '@@';",
    "ALTER ROLE app WITH PASSWORD '@@';",
    'connect(host="db", password="@@")',
    'private static final String DB_PASSWORD = "@@";',
    'password := "@@"',
    "'password' => '@@',",
    "define('DB_PASSWORD', '@@');",
    'os.environ.get("DB_PASSWORD", "@@")',
    "const pw = process.env.DB_PASSWORD || '@@';",
]
MENTIONS = [
    "The password is @@.",
    "Password: @@",
    "user ann, password: @@, port 22",
    "machine host login ann password @@",
    "auth: { user: 'ann', pass: '@@' }",
    'if password == "@@":',
    'source.setPassword("@@");',
]


@pytest.mark.parametrize("frame", SETTINGS + MENTIONS)
@pytest.mark.parametrize("password", ["Summer2026!", "hunter2hunter2", "P@ssw0rd", "Sömmer#26"])
def test_a_password_that_a_person_chose(frame, password):
    check(frame.replace("@@", password), password)


@pytest.mark.parametrize("frame", SETTINGS)
@pytest.mark.parametrize("password", ["sunshine", "correct-horse-battery", "19840312"])
def test_a_plain_password_in_a_setting(frame, password):
    check(frame.replace("@@", password), password)


@pytest.mark.parametrize(
    ("frame", "password"),
    [
        ("DB_PASSWORD=@@\n", "O'Neil;2026&co"),
        ("DB_PASSWORD=@@\n", "Pa$$w(or)d`9"),
        ("DB_PASSWORD=@@\n", "ann.lee1990"),
        ("DB_PASSWORD=@@\n", "#1Summer"),
        ("DB_PASSWORD=@@\n", "Xk9mQ2vL7pR4wZ8t,<z>9"),
        ("DB_PASSWORD='@@'", "$ummer2026"),
        ("DB_PASSWORD='@@'", "O'\\''Neil2026"),
        ('DB_PASSWORD="@@" # note', 'two "words" 9'.replace('"', '\\"')),
        ('passphrase = "@@"', "correct horse battery staple"),
        ('API_TOKEN="@@" # note', noise(20) + ":" + noise(9, seed=1)),
        ("API_TOKEN=@@ # note", noise(20) + "|" + noise(9, seed=1)),
        ('{"command": "login --password \\"@@\\""}', "Summer2026!"),
    ],
)
def test_a_value_is_found_whole_and_alone(frame, password):
    check(frame.replace("@@", password), password)


@pytest.mark.parametrize(
    "text",
    [
        "password = get_password()",
        'password = request.form["password"]',
        "password: str\npassword: SecretStr\npassword: Optional[str] = None",
        "def log_in(entered):\n    password = entered\n",
        "connect(user=user, password=pw2, PASSWORD=entered)",
        "const login = {\n  password: entered\n}",
        "DB_PASSWORD=settings.db_password",
        'PASSWORD=${DB_PASSWORD} A_PASS=$PW1 B_PASS="$(cat pw)" C_PASS=`pwgen 12` D_PASS=%PW%',
        "password: '{{ vault_pw1 }}'\ndb_password: !vault |\nmy_password: *anchor",
        'password_field = "password"',
        'PASSWORD = "password"\nNEW_PASSWORD = "new_password"',
        'fields = ("password", "password2")',
        "DB_PASSWORD=\nPORT=5432",
        "A_PASSWORD=changeme B_PASSWORD=<password> C_PASSWORD=your_password_1 D_PASSWORD=****",
        "POSTGRES_PASSWORD=postgres",
        "PASS=0 bypass=always1 BYPASS=always1 compass: north123",
        "--- PASS: TestLogin2 (0.00s)",
        'first_pass = "forward"',
        "PWD=/home/ann OLDPWD=/srv/app2",
        "proxy_pass http://app:8000;\nfastcgi_pass 127.0.0.1:9000;",
        "PASSWORD_MIN_LENGTH=12 PASSWORD_HASHER=argon2id",
        "password: Passwort\nnew_password: Neues Passwort\nold_password: wachtwoord",
        '{"password": "Mot de passe", "newPassword": "密码至少需要8位"}',
        '"password": "must be at least 8 characters"',
        'url = "?password=" + pw1 + "&user=" + name',
        'getpass("Password: ")',
        "Usage: mysql -u root -p shop, or give --password as an option",
        "The password is base64-encoded, and a row is identified by `row_id2`.",
        "secretKey: Uint8Array;\nexports.Md5Password = Md5Password;",
        "checksum /etc/passwd sha512",
        '"reset_password": "20/m/ip"',
        "self.p4passwd = p4passwd",
        "a=1,pw=e=>{if(e<0)return 0},_.password=s.slice(M+1),_.user=n ",
        "the file identified by 'entry'",
        'a field called "password" or "headers"',
        "e.password=t.pw1||n,e.secret=Ab3",
    ],
)
def test_what_only_stands_beside_a_password_is_none(text):
    assert found(text) == []


@pytest.mark.parametrize("kind", ["secret", "name", "email", "leftout"])
@pytest.mark.parametrize("shape", ["{0}", "{0}${1}", "{0}'{1}`{0}", "${0}\\\\{1}"])
def test_a_stand_in_is_no_secret(kind, shape):
    value = shape.format(*map(StandIns(kind, b"key").token_for, "ab"))
    frames = [*SETTINGS, *MENTIONS, "API_TOKEN=@@", "db://app:@@@host", "/v1?key=@@"]
    for text in (frame.replace("@@", value, 1) for frame in frames):
        assert found(text) == []
        body = {"content": text, "password": value, "env": {"SMTP_PASS": value}}
        assert json.loads(conceal(json.dumps(body).encode(), [])) == body
        assert without_secrets(body) == body


def test_a_password_beside_a_stand_in_is_still_one():
    password = StandIns("name", b"key").token_for("Ann") + "-2026!"
    check(f"DB_PASSWORD={password}", password)


def test_a_chosen_password_in_a_field_is_not_stored():
    body = json.dumps({"env": {"SMTP_PASS": 'hun"ter2', "PASS": "0"}}).encode()
    assert json.loads(conceal(body, [])) == {"env": {"SMTP_PASS": "[SECRET]", "PASS": "0"}}


@pytest.mark.parametrize(
    "frame", ['{"private_key": "@@\\n"}', '     5\t  "private_key": "@@\\n",\n     6\t}']
)
@pytest.mark.parametrize("line_end", ["\\n", "\\r\\n", "\\\\n"])
def test_a_private_key_in_a_json_string(frame, line_end):
    lines = ["-----BEGIN PRIVATE" + " KEY-----", noise(64), "Ab1=", "-----END PRIVATE KEY-----"]
    key = line_end.join(lines)
    assert found(frame.replace("@@", key)) == [key]
    assert found(frame.replace("@@", slashed := key.replace("Ab1", "A\\/1"))) == [slashed]


@pytest.mark.parametrize("between", ['\\n" +\n    "', '\\n"\n    12\t    b"', '",\n  "'])
def test_a_private_key_whose_lines_are_literals(between):
    lines = ["-----BEGIN PRIVATE" + " KEY-----", noise(64), "Ab1=", "-----END PRIVATE KEY-----"]
    check(f'pem = "{between.join(lines)}"', between.join(lines))


@pytest.mark.parametrize(
    "frame", ["REDIS_AUTH=@@", 'export REDISCLI_AUTH="@@"', "redis_auth: @@\n", "${REDIS_AUTH:-@@}"]
)
@pytest.mark.parametrize("value", ["Summer2026!", "hunter2hunter2", noise(32)])
def test_a_password_given_to_a_name_that_ends_in_auth(frame, value):
    check(frame.replace("@@", value), value)


@pytest.mark.parametrize(
    "text",
    [
        "SMTP_AUTH=plain\nIMAP_AUTH=cram-md5\nAPI_AUTH=oauth2\nUSE_AUTH=true\nMAIL_AUTH=XOAUTH2",
        "proxy_auth = build_auth(settings)\nhttp_auth=credentials2",
        f"APP_AUTH_TENANT={noise(32, '0123456789abcdef')}",
    ],
)
def test_a_way_of_logging_in_is_no_secret(text):
    assert found(text) == []


@pytest.mark.parametrize("line_end", ["\r\n", "\\r\\n"])
def test_the_password_of_one_webrtc_call_is_no_secret(line_end):
    assert found(line_end.join(["a=ice-ufrag:YnNx", f"a=ice-pwd:{noise(22)}", "a=mid:0"])) == []
