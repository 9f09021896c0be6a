"""`log` and `blame`, as the JSON that they print."""

from typing import Any

from selfrelease.audit.history import AuditRecord, History
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import Project, blueprint_names
from selfrelease.core.errors import InputError
from selfrelease.git.snapshot import Snapshot

Entry = dict[str, Any]


def log(project: Project, blueprint: str | None, limit: int | None = None) -> tuple[list[Entry], list[Entry]]:
    """The decisions and the holdout scores, newest first. `place` orders the two together."""
    history = History(project)
    records = history.decisions(blueprint)[:limit]
    places = {each.commit: place for place, each in enumerate(history.records)}
    decisions = [
        {
            **_heading(record, public),
            "place": places[record.commit],
            **{key: public[key] for key in ("verdict", "reasons", "usage")},
            "rollback": public.get("rollback"),
            "blueprints": {
                name: _counts(each)
                for name, each in public["blueprints"].items()
                if blueprint in (None, name)
            },
        }
        for record, public in zip(records, history.summaries(records), strict=True)
    ]
    end = places[records[-1].commit] if limit and len(records) == limit else len(places)
    holdouts = [
        {"record": each.commit, "place": places[each.commit], "date": each.date, "summary": each.subject}
        for each in history.about(blueprint)
        if each.trailer("Holdout") and places[each.commit] < end
    ]
    return decisions, holdouts


def blame(project: Project, case: str, blueprint: str | None) -> list[Entry]:
    """What the releases did to a case, newest first. A passed check counts, as it may have been merged."""
    history = History(project)
    records = [each for each in history.decisions(blueprint) if each.trailer("Verdict") == "promote"]
    events = [
        {**_heading(record, public), "blueprint": name, "change": change, "waived": _waiver(public, case)}
        for record, public in zip(records, history.summaries(records), strict=True)
        for name in public["touched"]
        if blueprint in (None, name) and (change := _change(public, name, case))
    ]
    if not events and not _is_a_case(project, case):
        raise InputError(f"There is no case {case!r}", "`selfrelease run --json` lists the ids.")
    return events


def gained_and_lost(flips: Entry) -> tuple[list[str], list[str]]:
    """With the suspects that an early stop left unconfirmed."""
    leans = {case: each["candidate"] - each["main"] for case, each in flips["suspects"].items()}
    return (
        sorted(flips["fixed"] + [case for case in flips["unconfirmed"] if leans[case] > 0]),
        sorted(flips["regressed"] + [case for case in flips["unconfirmed"] if leans[case] < 0]),
    )


def _heading(record: AuditRecord, public: Entry) -> Entry:
    return {
        "record": record.commit,
        "date": record.date,
        "mode": record.mode,
        "branch": public["candidate"]["branch"],
        "summary": public["intent"]["summary"],
        "releases": public["releases"],
    }


def _counts(flips: Entry) -> Entry:
    lists = {key: len(flips[key]) for key in ("fixed", "regressed", "noisy", "unconfirmed")}
    sides = {side: {key: flips[side][key] for key in ("passed", "scored")} for side in ("main", "candidate")}
    return {"cases": flips["cases"], **lists, **sides}


def _change(public: Entry, blueprint: str, case: str) -> str | None:
    if undone := public.get("rollback"):
        return next((key for key in ("given_up", "regained") if case in undone[key].get(blueprint, [])), None)
    flips = public["blueprints"][blueprint]
    if case in flips["unconfirmed"]:
        return "probably_fixed" if case in gained_and_lost(flips)[0] else "probably_regressed"
    return next((key for key in ("fixed", "regressed", "retired", "added") if case in flips[key]), None)


def _waiver(public: Entry, case: str) -> str | None:
    return next((each["reason"] for each in public["waived"] if each["case"] == case), None)


def _is_a_case(project: Project, case: str) -> bool:
    snapshot = Snapshot.of(project.repository, project.main_tip())
    blueprints = [Blueprint(name, snapshot) for name in blueprint_names(snapshot)]
    return any(
        case.partition("::")[0] in each.test_files or any(case == known.id for known in each.cases)
        for each in blueprints
    )
