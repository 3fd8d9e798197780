"""Digest what an experiment measures, so that a run is resumed only with the same spec."""

import hashlib
from collections.abc import Mapping, Sequence

import msgspec

from ...integrity.jsontext.values import Json, spell
from ...proxy.config.rules import RuleSettings
from ...proxy.text_files import read_text
from .run_folder import PlannedArm
from .spec import ArmSpec, CaseSpec, Spec

Contents = Sequence[tuple[CaseSpec, Mapping[str, str], Json]]
"""Each case comes with its sources and its recorded request."""

_TOKEN_CAPS = ("maxtokens", "maxcompletiontokens", "maxoutputtokens")
_NOT_IN_VERSION_1 = ("fabricated_if", "ignore", "regions", "restore", "token_cap")


def planned_arm(arm: ArmSpec, prompt: str | None, trials: int) -> PlannedArm:
    # APIs spell one setting differently, and one of them requires a token cap.
    sampling = {key.replace("_", "").lower(): v for key, v in _sampling(arm).items()}
    caps = [sampling.pop(name) for name in _TOKEN_CAPS if name in sampling]
    return PlannedArm(
        arm.name,
        arm.api,
        arm.model,
        arm.trials or trials,
        path=_path(arm, arm.key_variable, arm.rules),
        prompt=_prompt(arm, prompt),
        sampling=_digest(sampling),
        token_cap=str(caps[0]) if caps else None,
    )


def fingerprint(spec: Spec, contents: Contents, arms: Sequence[PlannedArm]) -> str:
    """The numbers of trials are left out, because a run may be extended."""
    measured = [spec.seed, spec.match, spec.same_model, spec.policy, spec.conventions, spec.answers]
    cases = [(case, sources, spell(recorded)) for case, sources, recorded in contents]
    alike = [msgspec.structs.replace(arm, trials=0) for arm in arms]
    return _digest(measured, cases, alike, spec.decisions)


def with_flags_filled_in(spec: Spec) -> Spec:
    """Runs have been saved under a digest in which a rule's flags were false unless set."""
    replace = msgspec.structs.replace

    def filled_in(rule: RuleSettings) -> RuleSettings:
        return replace(rule, restore=bool(rule.restore), tool_results=bool(rule.tool_results))

    arms = (replace(arm, rules=tuple(map(filled_in, arm.rules))) for arm in spec.arms)
    return replace(spec, arms=tuple(arms))


def fingerprint_in_version_1(
    spec: Spec, contents: Contents, prompts: Mapping[str, str | None], trials: Sequence[int]
) -> set[str]:
    """Return each fingerprint that version 1 could have given this spec.

    It included the spec's default number of trials, which may have changed since, so each likely
    value is tried. `trials` has the number that was saved for each arm.
    """
    arms = [
        msgspec.structs.replace(
            planned_arm(arm, prompts[arm.name], planned),
            trials=planned,
            path=_path(arm, arm.api_key_env, list(map(_as_in_version_1, arm.rules))),
            sampling=_digest(_sampling(arm)),
            token_cap=None,
        )
        for arm, planned in zip(spec.arms, trials, strict=False)
    ]
    cases = [(_as_in_version_1(case), sources, spell(body)) for case, sources, body in contents]
    measured = [spec.seed, spec.match, spec.same_model, spec.policy, spec.conventions]
    rest = cases, list(map(_as_in_version_1, arms)), spec.decisions
    return {_digest([default, *measured], *rest) for default in (spec.trials, *trials)}


def _as_in_version_1(section: msgspec.Struct) -> msgspec.Raw:
    """Encode a section without the fields that version 1 lacked, unless they are set.

    It is encoded here because `_digest` would sort a dictionary's keys, and version 1 hashed the
    fields in their declared order.
    """
    fields = msgspec.structs.asdict(section).items()
    kept = {name: value for name, value in fields if value or name not in _NOT_IN_VERSION_1}
    return msgspec.Raw(msgspec.json.encode(kept, enc_hook=lambda path: ""))


def _path(arm: ArmSpec, key_variable: str | None, rules: object) -> str:
    words = [read_text(rule.words_file) for rule in arm.rules if rule.words_file]
    way = [arm.api, arm.base_url.rstrip("/"), key_variable, arm.headers, arm.stream]
    return _digest(way, rules, words, arm.faults, arm.gateway)


def _prompt(arm: ArmSpec, prompt: str | None) -> str:
    judging = [arm.judge, arm.first_model, arm.discount_reserved, arm.discount]
    return _digest(prompt, [arm.example, arm.schema, *judging])


def _sampling(arm: ArmSpec) -> dict[str, Json]:
    return {
        key: float(value) if type(value) is int else value for key, value in arm.sampling.items()
    }


def _digest(*values: object) -> str:
    """A file counts by its content and not by its place, so a spec can be moved with its run."""
    spelled = msgspec.json.encode(values, enc_hook=lambda path: "", order="deterministic")
    return hashlib.sha256(spelled).hexdigest()[:16]
