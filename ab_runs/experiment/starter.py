"""Write a first spec, for a person to finish."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from ...integrity.dialects.registry import DEFAULT_API, DIALECTS
from ...integrity.errors import InputError
from ...integrity.evidence.causes import Cause, trace
from ...integrity.evidence.quotes import Quote
from ...proxy.config.locations import is_url, shown
from ...proxy.diagnosis.tap_texts import stored_tap_texts
from ..demo import SOURCE_NAME, source_text

_HEAD = """\
# hopdiff ab run {name} --out runs/first
trials = 10     # for each case and arm; 3 against 3 cannot reach significance
# same_model = true     # if the arms call one model by different names
"""
_SUSPECT = """\
# If that is a gateway which sends through `hopdiff serve`, keep that running. To have this run tap
# both its sides, stop `hopdiff serve`, and put these three lines in place of base_url:
# base_url = "https://the-provider.example{version}"
# gateway = {gateway}
# gateway_returns_to = "127.0.0.1:8788"
"""


def write_starter(
    path: Path, files: Sequence[Path], replay: tuple[str, str] | None, store: str | None
) -> str | None:
    """`replay` is an exchange's id and the suspect quote. Returns a warning, if there is one."""
    if path.exists():
        raise InputError(f"{path}: it exists; name another file")
    api: str = DEFAULT_API
    head, model, next_hop = _HEAD.format(name=path.name), "your-model", "http://127.0.0.1:4000"
    warning = None
    if replay:
        from ...proxy.ledger.reader import open_ledger  # SQLAlchemy is slow to import.

        with open_ledger(store) as reader:
            record = reader.find(replay[0])
            reader.body_at(record, "client", "request")
            if trace(Quote(replay[1]), stored_tap_texts(reader, record)).cause is Cause.NOT_FOUND:
                warning = "that exchange does not carry the quote; check its spelling"
        endpoint = record.endpoint_at("client")
        assert endpoint
        api, model = endpoint.dialect.name, record.model_asked or model
        next_hop = record.notes.next_hop or next_hop
        if store:
            place = shown(store) if is_url(store) else str(Path(store).absolute())
            head += f"ledger = {_toml(place)}\n"
        case = f"exchange = {_toml(record.id)}\nquote = {_toml(replay[1])}"
    else:
        if not files:
            files = [path.with_name(SOURCE_NAME)]
            if not files[0].exists():
                files[0].write_text(source_text(), "utf-8")
        names = [Path(os.path.relpath(file, path.parent)).as_posix() for file in files]
        case = f"files = [{', '.join(map(_toml, names))}]"

    def arm(name: str, url: str, note: str) -> str:
        return (
            f'\n[[arm]]\nname = "{name}"\napi = "{api}"\nbase_url = {_toml(url)}     # {note}\n'
            f'model = {_toml(model)}\napi_key_env = "{DIALECTS[api].provider.key_variable}"\n'
        )

    version = DIALECTS[api].provider.version_path
    seen = DIALECTS[api].provider.as_base_url(next_hop)
    # Nothing listens there, so a spec that was not finished spends nothing by surprise.
    other = "http://127.0.0.1:9000" + version
    arms = arm("suspect", seen, "the path in doubt")
    arms += _SUSPECT.format(version=version, gateway=_toml(seen))
    arms += arm("direct", other, "change this to the provider's own base URL")
    path.write_text(f'{head}\n[[case]]\nname = "first"\n{case}\n{arms}', "utf-8")
    return warning


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
