"""Turns an audit record of format 1 into one of the current format, as it is read."""

import json
from functools import cache
from typing import Any

from selfrelease.audit import record
from selfrelease.audit.header import FORMAT
from selfrelease.core.trial import SIDES


def is_format_1(files: record.Files) -> bool:
    return bool(json.loads(files(record.HEADER) or b"")["format"] == 1)


def upgraded(files: record.Files) -> record.Files:
    """The files of a record in the current format, whichever format it is stored in."""

    header = cache(lambda: json.loads(files(record.HEADER) or b""))

    def read(path: str) -> bytes | None:
        stored = header()
        if stored["format"] != 1 or path == record.DIFF:
            return files(path)
        if path == record.HEADER:
            return json.dumps(_header(stored, json.loads(files(record.PRINTED) or b""))).encode()
        folder, name = path.removesuffix(".jsonl").split("/")[:2]
        rows = files(record.flips_path(name))
        if rows is None or path not in (record.flips_path(name), record.trials_path(name, "0-0.jsonl")):
            return None
        convert = _case_rows if folder == "flips" else _trial_rows
        return "".join(
            json.dumps(new) + "\n" for row in rows.splitlines() for new in convert(json.loads(row))
        ).encode()

    return read


def _header(stored: dict[str, Any], printed: dict[str, Any]) -> dict[str, Any]:
    blueprints = {}
    for name, details in stored["blueprints"].items():
        flips, efforts = printed["blueprints"][name], dict(zip(SIDES, details["effort"], strict=True))
        suspects = {case: each["candidate"] - each["main"] for case, each in flips["suspects"].items()}
        unconfirmed = {case: suspects[case] for case in flips["unconfirmed"]}
        summary = flips | {"unconfirmed": unconfirmed, "noisy": len(flips["noisy"])}
        blueprints[name] = details | {
            "efforts": efforts,
            "retired": flips["retired"],
            "trial_shards": 1,
            "summary": summary,
        }
    return {**printed, **printed["candidate"], "format": FORMAT, "rule": 1, "blueprints": blueprints}


def _case_rows(row: dict[str, Any]) -> list[dict[str, Any]]:
    """Format 1 spelt each stage's pairs like "PF PP"."""
    trials = [
        {"side": side, "stage": stage, "number": number, "passed": letter == "P"}
        for stage in ("first", "fresh", "recheck")
        for number, pair in enumerate(row.get(stage, "").split())
        for side, letter in zip(SIDES, pair, strict=True)
    ]
    if fault := row.get("fault"):
        trials.append(
            {"side": "main", "stage": "first", "number": len(trials), "passed": None, "error": fault}
        )
    return [row | {"trials": trials}]


def _trial_rows(row: dict[str, Any]) -> list[dict[str, Any]]:
    """Format 1 kept excerpts of one trial a side, for some cases, with each field of a call as text."""
    if not (shown := row.get("exhibit")):
        return []
    rows = [{"case": row["id"], "input": shown["input"], "expected": shown["expected"]}]
    for side in SIDES:
        trace = [
            call
            | {"tool_results": [call["tool_results"]] if "tool_results" in call else []}
            | {
                "tool_calls": [{"id": "", "name": "", "arguments": call["tool_calls"]}]
                if "tool_calls" in call
                else []
            }
            | {
                "refusal": {"status": call["status"], "message": call.get("refusal", "")}
                if "status" in call
                else None
            }
            for call in shown[side]["trace"]
        ]
        rows.append({"case": row["id"], "side": side, "excerpt": shown[side]["text"], "trace": trace})
    return rows
