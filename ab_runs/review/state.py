"""Save a review, so that its sign-off can be resumed."""

from pathlib import Path
from typing import Literal

import msgspec

from ...integrity.evidence.findings import Finding
from ...integrity.evidence.gate import Ruling
from ..atomic_files import load_versioned, save_json

SignOff = Literal["accepted", "rejected", "unsigned"]
VERSION = 1


class Survivor(msgspec.Struct):
    finding: Finding
    ruling: Ruling
    verification: Literal["not asked", "kept", "unverified"] = "not asked"
    sign_off: SignOff = "unsigned"


class Dropped(msgspec.Struct):
    stage: Literal["gate", "scope", "duplicate", "verifier"]
    reason: str
    finding: Finding


class Review(msgspec.Struct, kw_only=True):
    version: int = VERSION

    fingerprint: str
    """This is a digest of the code and the settings. While it is the same, no draft is redone."""

    findings: list[Survivor]
    dropped: list[Dropped]

    failures: list[str]
    """These drafts did not come or could not be read, so their code was not reviewed."""

    def save(self, folder: Path) -> None:
        save_json(folder / "review.json", self)


def load_review(folder: Path) -> Review | None:
    path = folder / "review.json"
    return load_versioned(path.read_bytes(), Review, VERSION, path) if path.exists() else None
