"""A provider serves an API. This says how its clients are pointed at a host and given a key."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Regions(NamedTuple):
    """A provider with regions has a host for each, and its clients read theirs from a variable."""

    variables: Sequence[str]
    url_in: Callable[[str], str]

    def chosen_in(self, environment: Mapping[str, str]) -> str | None:
        regions = (environment.get(name, "").strip() for name in self.variables)
        return next((region for region in regions if re.fullmatch("[a-z0-9-]+", region)), None)


class Provider(NamedTuple):
    name: str
    """It is also the prefix of the provider's default route."""

    url: str | None
    """Its clients call this if nothing tells them otherwise."""

    base_url_variables: Sequence[str]
    """Its official clients read these."""

    key_variable: str
    key_header: str = "Authorization"

    other_variables: Sequence[str] = ()
    """Third parties' clients read their base URL from these."""

    version_path: str = ""
    """The SDK expects this at the end of its base URL, as OpenAI's expects "/v1"."""

    required_headers: Mapping[str, str] = {}
    regions: Regions | None = None

    hosts: str | None = None
    """This pattern matches the hosts that are certain to be this provider's."""

    as_url: Callable[[str], str] = str
    """It reads a variable's value as the provider's clients do."""

    @property
    def key_scheme(self) -> str:
        """This stands before the key in its header."""
        return "Bearer " if self.key_header == "Authorization" else ""

    @property
    def all_variables(self) -> Sequence[str]:
        return (*self.base_url_variables, *self.other_variables)

    def url_in(self, environment: Mapping[str, str]) -> str | None:
        """Return what its clients would call in that environment, if it sets no base URL."""
        region = self.regions and self.regions.chosen_in(environment)
        return self.regions.url_in(region) if self.regions and region else self.url

    def split_version(self, base_url: str) -> tuple[str, str]:
        """Return the URL without the version at its end, and that version if it had one."""
        whole = base_url.strip().rstrip("/")
        root = whole.removesuffix(self.version_path)
        return root, whole[len(root) :]
