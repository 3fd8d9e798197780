"""A dialect is what an API's folder provides. The rest of hopdiff knows an API only through it.

An API may come in several forms, such as Messages at Anthropic and at Bedrock. Each form is a
dialect, and they share the API's name. From one form to another is a translation.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Flag, IntEnum, auto
from typing import NamedTuple, Self

from ..jsontext.node import Node, Path
from ..jsontext.values import Json, as_object
from ..verdicts import Direction
from .framing import Framer, ServerSentEvents, Spelling
from .shape import Shape
from .streams import Assembly, Deltas, Flaw
from .transcript import Signer, Transcript, Turn
from .writing import ApiWriter


class Provider(NamedTuple):
    name: str
    """Also the prefix of the provider's default route."""

    url: str | None
    base_url_variables: Sequence[str]
    key_variable: str
    key_header: str = "Authorization"

    other_variables: Sequence[str] = ()
    """Third parties' clients read their base URL from these."""

    version_path: str = ""
    """The SDK expects this at the end of its base URL, as OpenAI's expects "/v1"."""

    required_headers: Mapping[str, str] = {}

    region_variables: Sequence[str] = ()
    """A provider with regions has a host for each, and its clients read theirs from these."""

    url_in_region: Callable[[str], str] = str

    hosts: str | None = None
    """Matches the hosts that are certain to be this provider's."""

    as_url: Callable[[str], str] = str

    @classmethod
    def on_vertex(cls, name: str, url_variable: str, region_variable: str, version: str) -> Self:
        """Vertex AI serves several APIs. With no region there is no URL, as another's fails."""
        return cls(
            name=name,
            url=None,
            hosts=r"([a-z0-9-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com",
            base_url_variables=(url_variable,),
            key_variable="GOOGLE_CLOUD_ACCESS_TOKEN",
            version_path=version,
            region_variables=(region_variable,),
            url_in_region=_vertex_url_in,
        )

    @property
    def key_scheme(self) -> str:
        return "Bearer " if self.key_header == "Authorization" else ""

    @property
    def all_variables(self) -> Sequence[str]:
        return (*self.base_url_variables, *self.other_variables)

    def url_in(self, environment: Mapping[str, str]) -> str | None:
        """Return what its clients would call in that environment, if it sets no base URL."""
        regions = (environment.get(name, "").strip() for name in self.region_variables)
        urls = (self.url_in_region(one) for one in regions if re.fullmatch("[a-z0-9-]+", one))
        return next(urls, self.url)

    def split_version(self, base_url: str) -> tuple[str, str]:
        """Return the URL without the version at its end, and that version if it had one."""
        whole = base_url.strip().rstrip("/")
        root = whole.removesuffix(self.version_path)
        return root, whole[len(root) :]


def _vertex_url_in(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"


class SidePath(NamedTuple):
    """A path that carries prompt text, and is not the API's main path."""

    pattern: str
    request: Shape

    has_ending: bool = False
    """True if a model writes its reply, which then says when it is complete."""

    holds_history: bool = False
    """True if its reply is a conversation's history, or names one that the server keeps."""

    packed_at: Path = ()
    """If the request holds JSON as a string of base64, that string is here."""


class Certainty(IntEnum):
    NOT_RULED_OUT = auto()
    """The body has no sign of this API, but a hop could have removed the signs that it had."""

    POSSIBLE = auto()
    """Another API may have the same body."""

    LIKELY = auto()
    """Another API may have the same body, but a detail such as the model's name points here."""

    OWN_FIELD = auto()
    """It has a field of this API's own. A gateway might have passed that on to another."""

    OWN_LAYOUT = auto()

    OWN_THROUGHOUT = auto()
    """It has marks of this API's own, and nothing that this API has no place for."""


class Sign(NamedTuple):
    """What a body's looks say about whether it belongs to one API."""

    direction: Direction
    certainty: Certainty

    side_path: str | None = None
    """The body was meant for this path, if that is not the API's main one."""


class Feature(Flag):
    """Only some APIs have a place for each of these. A translation cannot keep what has none."""

    AUDIO = auto()
    VIDEO = auto()
    CALL_IDS = auto()
    ERROR_FLAG = auto()
    FREE_FORM_TOOLS = auto()
    CITATIONS = auto()
    SIGNATURES = auto()
    FILES = auto()

    TURNS = auto()
    """Without this, a request is one text, and a translator has to write a conversation into it."""

    LATE_SYSTEM = auto()
    """A system message may stand anywhere in the conversation."""

    USUAL = CITATIONS | FILES | SIGNATURES | TURNS
    OF_OPENAI = CALL_IDS | FREE_FORM_TOOLS | LATE_SYSTEM


class GenAiNames(NamedTuple):
    """OpenTelemetry's GenAI conventions have these names for an API."""

    provider: str = ""
    """Empty if the conventions use the provider's own name, or have none for it."""

    operation: str = "chat"

    side_operations: Mapping[str, str] = {}
    """For each operation of a side path, this has a pattern that matches the end of that path."""


class Wrapping(NamedTuple):
    """A form that only wraps an API's usual one is compared with it field by field."""

    usual: "Dialect"

    addresses: Set[str]
    """Only one of the two forms has these fields in a request, and a hop has to fill them in."""

    in_headers: Set[str] = frozenset()
    request_at: Path = ()
    reply_at: Path = ()

    def without_addresses(self, request: Json) -> dict[str, Json]:
        return {k: v for k, v in as_object(request).items() if k not in self.addresses}


@dataclass(frozen=True, eq=False, kw_only=True)
class Dialect:
    name: str
    provider: Provider
    other_providers: Sequence[Provider] = ()

    main_path: str
    """Matches the end of the path that asks a model for a reply."""

    side_paths: Sequence[SidePath]
    side_results: Sequence[str] = ()

    lookalike_path: str | None = None
    """Matches paths that end like this API's and belong to another."""

    shares_its_path: bool = False
    """True if other services use the same path, so a reply may be in an unknown format."""

    model_in_path: str | None = None
    """If the path names the model, this pattern's one group finds it."""

    request: Shape
    reply: Shape
    history_path: Path
    read_request: Callable[[Node], Transcript]
    read_reply: Callable[[Node], Transcript]

    features: Feature

    read_message: Callable[[Node], Turn] | None = None
    """Where each item of the history is one turn, this reads it, and nothing else of a request."""

    endings: Collection[str] = ()
    """Its own words for why a model stopped, if it has a field for just that."""

    signers: Set[Signer] = frozenset()
    """A request has a place for the thinking that these have signed."""

    keeps_history: bool = False
    """True if a request may continue an earlier reply by giving its id."""

    history_in_path: str | None = None
    """If a path names a reply or a conversation that the server keeps, this matches it."""

    framings: tuple[type[Framer], ...] = (ServerSentEvents,)
    """Those that this API's clients read, the usual one first."""

    sdk_misreads: Set[Spelling] = frozenset()
    """Its official SDK fails on a stream with one of these, or loses events from it."""

    usage_switch: str | None = None
    """If a stream has its usage only on request, the request has a field of this name."""

    asks_for_stream: Callable[[str, Json], bool] = lambda path, body: body.get("stream") is True

    owns_event: Callable[[dict[str, Json]], bool]
    assemble: Callable[[Iterable[dict[str, Json]]], Assembly]
    deltas: Deltas

    flaws_in: Callable[[Node, Transcript], Iterable[Flaw]]
    """Finds constructs of other APIs in a payload, which this API would not accept."""

    recognise: Callable[[dict[str, Json]], Sign | None]
    writer: ApiWriter

    gen_ai: GenAiNames = field(default_factory=GenAiNames)

    refusal_status: int = 400
    """None of this API's clients retries after this status."""

    wrapping: Wrapping | None = None

    called_as: str | None = ""
    """The API to use when hopdiff itself calls a model at this form's host.

    hopdiff's own client speaks only the usual form of each API. The empty string means this
    dialect's own API, and None means that the client cannot call this host at all.
    """

    def way_to_call(self, host_url: str, path: str) -> tuple[str, str | None]:
        """Return the API and the base URL with which hopdiff can ask the model behind that path."""
        own_steps = self.writer.path("model", False).count("/")
        steps = [*host_url.split("/")[:3], *path.rstrip("/").split("/")[1:-own_steps]]
        return self.called_as or self.name, None if self.called_as is None else "/".join(steps)
