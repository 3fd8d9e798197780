"""Write a first spec, for a person to finish."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from ...integrity.dialects.registry import DEFAULT_API, DIALECTS
from ...integrity.errors import InputError
from ...integrity.rules.rule import Rule
from ...proxy.config.locations import is_url, shown
from ..atomic_files import save_bytes
from ..prompts import SAMPLE_NAME, sample_source

_HEAD = """\
# {command}
trials = 10     # for each case and arm; 3 against 3 cannot reach significance
# same_model = true     # if the arms call one model by different names
# answers = "text"      # to grade free-form answers in place of JSON
"""
_SUSPECT = """\
# If that is a gateway which sends through `hopdiff serve`, keep that running. To have this run tap
# both its sides, stop `hopdiff serve`, and put these three lines in place of base_url:
# base_url = "https://the-provider.example{version}"
# gateway = {gateway}
# gateway_returns_to = "127.0.0.1:8788"
"""


def write_starter(
    path: Path,
    command: str,
    files: Sequence[Path],
    exchange: str | None,
    quote: str | None,
    store: str | None,
    rules: Sequence[Rule],
) -> str | None:
    """`command` is the one that will run it. Return a warning, if there is one."""
    if path.exists():
        raise InputError(f"{path}: it exists; name another file")
    api: str = DEFAULT_API
    head, model, seen = _HEAD.format(command=command), "your-model", "http://127.0.0.1:4000/v1"
    warning = None
    if exchange:
        from ...proxy.ledger.reader import open_ledger  # SQLAlchemy is slow to import.
        from .replay import was_ever_replied

        with open_ledger(store) as reader:
            record = reader.find(exchange)
            reader.body_at(record, "client", "request")
            if quote and not was_ever_replied(reader, record, quote, rules):
                warning = "that exchange does not carry the quote in its reply; check its spelling"
        called_as, url = record.way_to_call
        api, model, seen = str(called_as), record.model_asked or model, url or seen
        if store:
            place = shown(store) if is_url(store) else str(Path(store).absolute())
            head += f"ledger = {_toml(place)}\n"
        case = f"exchange = {_toml(record.id)}" + (f"\nquote = {_toml(quote)}" if quote else "")
    else:
        case = f"files = [{', '.join(map(_toml, _named_beside(path, files)))}]"

    def arm(name: str, url: str, note: str) -> str:
        return (
            f'\n[[arm]]\nname = "{name}"\napi = "{api}"\nbase_url = {_toml(url)}     # {note}\n'
            f'model = {_toml(model)}\napi_key_env = "{DIALECTS[api].provider.key_variable}"\n'
        )

    version = DIALECTS[api].provider.version_path
    # This is no provider's address, so a spec that was not finished spends nothing by surprise.
    other = f"http://127.0.0.1:{9001 if ':9000' in seen else 9000}{version}"
    arms = arm("suspect", seen, "the path in doubt")
    arms += _SUSPECT.format(version=version, gateway=_toml(seen))
    arms += arm("direct", other, "change this to the provider's own base URL")
    save_bytes(path, f'{head}\n[[case]]\nname = "first"\n{case}\n{arms}'.encode())
    return warning


def _named_beside(spec: Path, files: Sequence[Path]) -> list[str]:
    if not files:
        files = [spec.with_name(SAMPLE_NAME)]
        if not files[0].exists():
            files[0].write_text(sample_source(), "utf-8")
    return [Path(os.path.relpath(file, spec.parent)).as_posix() for file in files]


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
