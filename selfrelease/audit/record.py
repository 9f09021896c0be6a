"""A verdict as the files of an audit record, and back. docs/formats.md describes them."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from selfrelease.core.errors import InputError
from selfrelease.decision.flips import Flips
from selfrelease.decision.policy import Intent, Policy
from selfrelease.decision.rules import Reason, Rules
from selfrelease.decision.trials import CaseTrials, Pair
from selfrelease.decision.verdict import Answer, Comparison, Effort, Exhibit, Rollback, Usage, Verdict, Waiver
from selfrelease.report.as_json import spelt_pairs, verdict_json

FORMAT = 1
VERDICT, RECORD, INTENT, DIFF, NOTES = "verdict.json", "record.json", "intent.yaml", "change.diff", "notes"
MAX_EXHIBIT_BYTES = 500_000

_STAGES = ("first", "fresh", "recheck")
_EXHIBITS_FIRST = ("regressed", "unconfirmed", "fixed", "noisy", "stable_fail", "unscored", "stable_pass")


def files_of(verdict: Verdict) -> dict[str, bytes]:
    details = {
        name: {
            "policy": comparison.rules.policy.model_dump(),
            "must_gain": comparison.rules.intent is not None,
            "effort": [asdict(comparison.main_effort), asdict(comparison.candidate_effort)],
        }
        for name, comparison in verdict.blueprints.items()
    }
    files = {VERDICT: verdict_json(verdict), RECORD: {"format": FORMAT, "blueprints": details}}
    return {
        **{path: json.dumps(value, indent=1).encode() + b"\n" for path, value in files.items()},
        DIFF: verdict.diff.encode(),
        **{flips_path(name): _rows(comparison) for name, comparison in verdict.blueprints.items()},
    }


def flips_path(blueprint: str) -> str:
    return f"flips/{blueprint}.jsonl"


def verdict_from(files: Mapping[str, bytes], origin: str) -> Verdict:
    try:
        record, public = json.loads(files[RECORD]), json.loads(files[VERDICT])
        if record["format"] > FORMAT:
            raise InputError(f"{origin} has the record format {record['format']}", "Upgrade selfrelease.")
        intent = Intent(**public["intent"])
        verdict = Verdict(
            branch=public["candidate"]["branch"],
            intent=intent,
            commit=public["candidate"]["commit"],
            reasons=[Reason(**reason) for reason in public["reasons"]],
            blueprints={
                name: _comparison(
                    details, intent, files[flips_path(name)], public["blueprints"][name]["retired"]
                )
                for name, details in record["blueprints"].items()
            },
            waived=[Waiver(**waiver) for waiver in public["waived"]],
            mode=public.get("mode", "release"),
            rollback=Rollback(**public["rollback"]) if public.get("rollback") else None,
            diff=files.get(DIFF, b"").decode(errors="replace"),
            usage=Usage(**public["usage"]),
            **{
                key: public[key]
                for key in ("base", "tree", "touched", "releases", "sandbox", "approved", "warnings")
            },
        )
        return _checked(verdict)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{origin} is not a whole record of a verdict ({type(error).__name__}: {error})"
        ) from None


def _checked(verdict: Verdict) -> Verdict:
    """Saved results come from another job, and their names reach git and the terminal."""
    commits = [verdict.commit, verdict.base, verdict.tree, verdict.approved]
    if not all(each is None or re.fullmatch("[0-9a-f]{40,64}", each) for each in commits):
        raise ValueError("a commit id is malformed")
    if not re.fullmatch(r"[^\x00-\x20\x7f]+", verdict.branch):
        raise ValueError("the branch's name is malformed")
    json.dumps(verdict_json(verdict))
    return verdict


def _rows(comparison: Comparison) -> bytes:
    rows, room = {}, MAX_EXHIBIT_BYTES
    for category in _EXHIBITS_FIRST:
        for case in getattr(comparison.flips, category):
            row = {"id": case.id, "flip": category}
            row |= {field.name: value for field in fields(case) if (value := getattr(case, field.name))}
            row |= {stage: spelt_pairs(row[stage]) for stage in _STAGES if stage in row}
            if room > 0 and case.id in comparison.exhibits:
                row["exhibit"] = asdict(comparison.exhibits[case.id])
                room -= len(json.dumps(row))
            rows[case.id] = json.dumps(row) + "\n"
    return "".join(rows[case_id] for case_id in sorted(rows)).encode()


def _comparison(details: dict[str, Any], intent: Intent, rows: bytes, retired: list[str]) -> Comparison:
    flips, exhibits = Flips(), {}
    for row in map(json.loads, rows.splitlines()):
        category, exhibit = row.pop("flip"), row.pop("exhibit", None)
        for stage in _STAGES:
            row[stage] = [Pair(*(letter == "P" for letter in pair)) for pair in row.get(stage, "").split()]
        flips.add(category, CaseTrials(**row))
        if exhibit:
            answers = {side: Answer(**exhibit[side]) for side in ("main", "candidate")}
            exhibits[row["id"]] = Exhibit(**{**exhibit, **answers})
    rules = Rules(Policy(**details["policy"]), intent if details["must_gain"] else None)
    return Comparison(rules, flips, exhibits, retired, *(Effort(**effort) for effort in details["effort"]))
