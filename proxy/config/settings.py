"""The settings file, table by table. `config.example.toml` explains each setting."""

import ipaddress
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec.structs import replace
from yarl import URL

from ...integrity.dialects.registry import PROVIDERS
from ...integrity.diff.allowances import Allowances
from ...integrity.errors import InputError, errors_from
from ...integrity.rules.pattern import Pattern
from ...integrity.rules.presets import PRESETS, phones_of
from ...integrity.rules.ranges import Matcher
from ...integrity.rules.rule import DEFAULT_REPLACEMENT, InCode, Rule
from ...integrity.rules.stand_ins import PLAIN_LABEL, StandIns
from ...integrity.rules.words import Words
from ..text_files import read_text
from ..vocabulary import MISQUOTES
from .faults import AnyFault
from .locations import OFF, is_url, kept_key
from .toml_file import SettingsTable, load_settings

Preset = Literal["email", "phone", "credit-card", "iban", "ip-address", "secret"]
_KINDS = {"ip-address": "ip"}
_NOBODYS_ADDRESSES = ("noreply@anthropic.com",)
"""Claude Code has this in every request, so it would open each conversation with a warning."""

Positive = Annotated[int, msgspec.Meta(gt=0)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=31_536_000)]
MEGABYTE = 1024 * 1024


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, setting: str) -> "Address":
        host, _, port = text.strip().removeprefix("http://").rstrip("/").rpartition(":")
        if not (port.isascii() and port.isdigit() and int(port[:6]) < 65536):
            raise InputError(f"{setting}: write {text!r} as HOST:PORT, like 127.0.0.1:8787")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    def for_clients(self, bound_port: int) -> "Address":
        return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host), bound_port)

    def is_reached_by(self, url: URL) -> bool:
        here = {self.host, self.for_clients(self.port).host}
        here |= {"localhost"} if here & {"127.0.0.1", "::1"} else set()
        return url.port == self.port and url.host in here

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_url(text: str, setting: str, login: bool = False) -> URL:
    """The message never repeats the URL, which may hold a key."""
    try:
        url = URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and url.port and " " not in url.host
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"{setting}: expected a URL that starts with http:// or https://")
    if url.query_string or url.fragment or (not login and (url.user or url.password)):
        raise InputError(f"{setting}: give the URL without a query, a fragment or a login")
    return url


class RuleSettings(SettingsTable, frozen=True, kw_only=True):
    name: str | None = None
    words: tuple[str, ...] | None = None
    words_file: Path | None = None
    pattern: str | None = None
    preset: Preset | None = None
    regions: tuple[str, ...] | None = None
    replace: str | None = None
    in_code: InCode | None = None
    tool_results: bool | None = None
    restore: bool | None = None
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        has_words = self.words is not None or self.words_file is not None
        if has_words + (self.pattern is not None) + (self.preset is not None) != 1:
            raise InputError("give exactly one of words (or words_file), pattern and preset")
        if self.regions is not None and self.preset != "phone":
            raise InputError('regions only goes with preset = "phone"')

    @property
    def label(self) -> str:
        return self.name or self.preset or ("words" if self.pattern is None else "pattern")

    def rule(self, key: Callable[[], bytes] = kept_key, name: str = "") -> Rule:
        """`key` is called only if the rule gives stand-ins."""
        name = name or self.label
        restores = self.replace is None if self.restore is None else self.restore
        placeholder = f"[{self.preset.upper()}]" if self.preset else DEFAULT_REPLACEMENT
        with errors_from(f'rule "{name}"'):
            matcher = self._matcher()
        nobodys = _NOBODYS_ADDRESSES if (self.preset, self.replace) == ("email", None) else ()
        in_code = self.in_code or self._usual_in_code(restores)
        return Rule(
            name,
            matcher,
            replacement=placeholder if self.replace is None else self.replace,
            in_code=in_code,
            tool_results=restores if self.tool_results is None else self.tool_results,
            stand_ins=StandIns(self._kind(matcher), key()) if restores else None,
            ignored=frozenset(text.strip().casefold() for text in (*self.ignore, *nobodys)),
            omission_key=key() if in_code == "omit" else None,
        )

    def _usual_in_code(self, restores: bool) -> InCode:
        if self.preset == "secret":
            return "omit" if restores or self.replace is None else "alert"
        return "alert" if self.replace is None else "keep"

    def _kind(self, matcher: Matcher) -> str:
        """The model reads this, so a rule that is named after what it hides goes by no name."""
        kind = self.replace or _KINDS.get(self.preset or "", self.preset) or self.name
        kind = kind or ("name" if self.pattern is None else PLAIN_LABEL)
        return PLAIN_LABEL if any(True for _ in matcher(kind)) else kind

    def _matcher(self) -> Matcher:
        if self.regions:
            return phones_of(self.regions)
        if self.preset:
            return PRESETS[self.preset]
        if self.pattern is not None:
            return Pattern(self.pattern)
        lines = read_text(self.words_file).splitlines() if self.words_file else []
        listed = [line for line in lines if not line.lstrip().startswith("# ")]
        return Words([*(self.words or ()), *listed], in_identifiers=self.replace is None)


class ServerSettings(SettingsTable, frozen=True):
    listen: str = "127.0.0.1:8787"
    mode: Literal["alert", "block"] = "alert"
    drain_seconds: Seconds = 30
    token_env: str = "HOPDIFF_TOKEN"
    open_to_all: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None
    key_file: Path | None = None
    allowed_origins: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        Address.parse(self.listen, "listen")
        if self.tls_key and not self.tls_cert:
            raise InputError("tls_key needs tls_cert")


class LogSettings(SettingsTable, frozen=True):
    format: Literal["json", "console"] | None = None
    excerpts: bool = True


class LedgerSettings(SettingsTable, frozen=True):
    store: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    bodies: bool = True
    keep_days: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 7
    max_bytes: Positive = 2048 * MEGABYTE
    queue_bytes: Positive = 128 * MEGABYTE


class DefaultLedgerSettings(LedgerSettings, frozen=True):
    """A config with no `[ledger]` section has these, and so asks for no limits of its own."""


class WatchSettings(SettingsTable, frozen=True):
    quotes: bool = True
    ignore: tuple[str, ...] = ()


class OutboundSettings(SettingsTable, frozen=True):
    ca_file: Path | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        if self.proxy not in (None, "environment"):
            parse_url(str(self.proxy), "proxy", login=True)


class Limits(SettingsTable, frozen=True):
    body_bytes: Positive = 64 * MEGABYTE
    json_depth: Annotated[int, msgspec.Meta(ge=8, le=400)] = 256
    header_bytes: Positive = 64 * 1024
    request_seconds: Seconds = 120
    connect_seconds: Seconds = 10
    upstream_silence_seconds: Seconds = 3660  # A provider may work on a request for an hour.
    reply_copy_bytes: Positive = 16 * MEGABYTE
    cache_entries: Positive = 50_000
    stand_in_bytes: Positive = 32 * MEGABYTE
    awaiting_pairing: Positive = 10_000
    watch_bytes: Positive = 64 * MEGABYTE

    @property
    def stall_seconds(self) -> float:
        """Return how long an upstream may leave a request unread. Reading needs no thought."""
        return min(self.request_seconds, self.upstream_silence_seconds)


class AllowedText(SettingsTable, frozen=True):
    pointer: str
    text: str


class RouteSettings(SettingsTable, frozen=True, kw_only=True):
    prefix: str = "/"
    upstream: str
    gateway: str | None = None
    gateway_returns_to: str | None = None
    allow: tuple[str | AllowedText, ...] = ()
    faults: tuple[AnyFault, ...] = ()
    unknown_paths: Literal["refuse", "pass"] = "refuse"
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        parse_url(self.upstream, "upstream")
        self.allowances()
        if bool(self.gateway) != bool(self.far_address):
            raise InputError("give both gateway and gateway_returns_to, or neither")
        parse_url(self.gateway or self.upstream, "gateway")
        if self.mount.startswith("/_hopdiff"):
            raise InputError("prefix: /_hopdiff is hopdiff's own; choose another")

    def allowances(self) -> Allowances:
        return Allowances(msgspec.to_builtins(self.allow))

    @property
    def far_address(self) -> Address | None:
        address = self.gateway_returns_to
        return Address.parse(address, "gateway_returns_to") if address else None

    @property
    def mount(self) -> str:
        """Return the prefix with one leading slash and no trailing one, or "" for the root."""
        return ("/" + self.prefix.strip("/ ")).rstrip("/")


def default_routes(environment: Mapping[str, str]) -> tuple[RouteSettings, ...]:
    """Each provider gets a route, to the host of the region that the environment names."""
    urls = {name: provider.url_in(environment) for name, provider in PROVIDERS.items()}
    return tuple(RouteSettings(prefix=f"/{name}", upstream=u) for name, u in urls.items() if u)


class Config(SettingsTable, frozen=True):
    server: ServerSettings = ServerSettings()
    log: LogSettings = LogSettings()
    ledger: LedgerSettings = DefaultLedgerSettings()
    outbound: OutboundSettings = OutboundSettings()
    limits: Limits = Limits()
    watch: WatchSettings = WatchSettings()
    routes: tuple[RouteSettings, ...] = msgspec.field(name="route", default=())
    rules: tuple[RuleSettings, ...] = msgspec.field(name="rule", default=())

    def __post_init__(self) -> None:
        refuse_repeats("routes have the prefix", (route.mount or "/" for route in self.routes))
        far = (route.far_address for route in self.routes)
        refuse_repeats("gateways return to", (str(a) for a in far if a and a.port))
        refuse_repeats("rules have the name", (rule.name for rule in self.rules if rule.name))

    def compile_rules(self, key: Callable[[], bytes] | None = None) -> list[Rule]:
        """Rules with no name are numbered where they would share one."""
        key, rules = key or partial(kept_key, self.server.key_file), list[Rule]()
        taken = {settings.name for settings in self.rules}
        for settings in self.rules:
            numbered = chain([settings.label], (f"{settings.label}-{n}" for n in count(2)))
            name = settings.name or next(name for name in numbered if name not in taken)
            rules.append(settings.rule(key, name))
            taken.add(name)
        return rules

    def ignored_on(self, route: RouteSettings | None) -> frozenset[str]:
        """Return the events of the alerts that are not raised there."""
        misquotes = () if self.watch.quotes else MISQUOTES
        return frozenset([*self.watch.ignore, *misquotes, *(route.ignore if route else ())])

    def listening_on(self, listen: str) -> "Config":
        return replace(self, server=replace(self.server, listen=listen))

    def on_free_port(self) -> "Config":
        """Return the settings for a proxy that serves one process on this machine."""
        plain = {"listen": "127.0.0.1:0", "token_env": "", "tls_cert": None, "tls_key": None}
        return replace(self, server=replace(self.server, **plain))

    def storing_in(self, store: str) -> "Config":
        return replace(self, ledger=replace(self.ledger, store=store))


def refuse_repeats(what: str, names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f'two {what} "{name}"; change one')


def load_config(path: Path | str) -> Config:
    """Raises `InputError`, whose message names the file, the place and the cause."""
    config = load_settings(Path(path), Config)
    with errors_from(path):
        config.compile_rules()
    if (store := config.ledger.store) and store != OFF and not is_url(store):
        return config.storing_in(str(Path(path).absolute().parent / Path(store).expanduser()))
    return config


def config_from(
    path: Path | str | None, listen: str | None = None, upstream: str | None = None
) -> Config:
    """Return what a command's `--config`, `--listen` and `--upstream` add up to."""
    config = load_config(path) if path else Config()
    config = config.listening_on(listen) if listen else config
    if not upstream:
        return config
    # The route `/` gets the upstream, and keeps the rest of its settings.
    root = next((route for route in config.routes if not route.mount), None)
    root = replace(root, upstream=upstream) if root else RouteSettings(upstream=upstream)
    return replace(config, routes=(*(route for route in config.routes if route.mount), root))
