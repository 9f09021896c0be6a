"""Random histories of releases, direct commits and rollbacks, against a model that merges nothing.

The model knows which change wrote each line and which took it out, so it can tell equal rows apart.
For a longer run, set ROLLBACK_HISTORIES to a number of histories, or to a range of seeds such as 100:200.
"""

import json
import os
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from tests.support.knowledge_base import DOUBLE, KnowledgeBase
from tests.support.releases import release_unrun

pytestmark = pytest.mark.long

STEPS = 14
ROWS, PROMPT, CASES, ROUTING = (
    "data/sales.jsonl",
    "data/rules.md",
    "evals/cases/all.jsonl",
    "prompts/routing.md",
)


@dataclass(eq=False)
class Line:
    text: str
    writer: int
    removers: set = field(default_factory=set)
    replaces: "Line | None" = None


class Model:
    """Changes are numbered. The files follow from the set of those in effect, which starts as {0}."""

    def __init__(self, draw):
        self.draw, self.change, self.effect = draw, 0, frozenset({0})
        self.files = {path: [] for path in (ROWS, PROMPT, CASES, ROUTING)}
        self.direct, self.calls = set(), {}
        self.tags = {}
        """For each tag, what was in effect before and after it, and its change unless it is a rollback."""
        for path in self.files:
            self.files[path] = [Line(self.text_for(path), 0) for _ in range(2 if path == CASES else 6)]
        self.files["functions/double.py"] = [Line(DOUBLE.strip(), 0)]

    def text_for(self, path, old=None):
        word = f"w{self.draw.getrandbits(32)}"
        if path == ROWS:
            return self.draw.choice([row for row in ('{"tea": 1}', '{"tea": 2}', '{"jam": 1}') if row != old])
        if path == CASES:
            case = json.loads(old) if old else {"id": word, "function": "double", "args": [1], "expected": 2}
            return json.dumps(case | {"tags": [word]})
        return f"- {word}"

    def lines(self, path, effect):
        return [line for line in self.files[path] if line.writer in effect and not line.removers & effect]

    def texts(self, effect):
        found = {path: [line.text for line in self.lines(path, effect)] for path in self.files}
        return {path: "\n".join(lines).splitlines() for path, lines in found.items() if lines}

    def make_change(self):
        """Gives the files that it writes."""
        self.change += 1
        before, self.effect = self.texts(self.effect), self.effect | {self.change}
        helpers = [path for path in before if path.startswith("functions/helper")]
        if self.draw.random() < (0.4 if helpers else 0.25):
            self.add_function(self.draw.choice(helpers)[10:-3] if helpers else None)
        else:
            for path in self.draw.sample([ROWS, PROMPT, CASES, ROUTING], self.draw.choice([1, 1, 2])):
                self.edit(path)
        return {path: lines for path, lines in self.texts(self.effect).items() if lines != before.get(path)}

    def add_function(self, helper):
        name = f"{'caller' if helper else 'helper'}{self.change}"
        body = f"from functions.{helper} import {helper}\n    return {helper}()" if helper else "return 1"
        self.files[f"functions/{name}.py"] = [Line(f"def {name}():\n    {body}", self.change)]
        if helper:
            self.calls[name] = helper
            self.files[CASES].append(
                Line(json.dumps({"id": name, "function": name, "expected": 1}), self.change)
            )

    def edit(self, path):
        everything, shown = self.files[path], self.lines(path, self.effect)
        old = self.draw.choice([shown[-1], self.draw.choice(shown)])
        action = self.draw.choice(["append", "append", "insert", "edit", "edit", "remove"])
        if action == "edit" or (action == "remove" and len(shown) > 2):
            old.removers.add(self.change)
            new = [Line(self.text_for(path, old.text), self.change, replaces=old)] if action == "edit" else []
        else:
            new = [
                Line(text, self.change)
                for text in [self.text_for(path)] * (1 + (path == ROWS and self.change % 2))
            ]
        place = len(everything) if action == "append" else everything.index(old) + 1
        everything[place:place] = new

    def plan(self, arguments):
        """What should be in effect after this rollback, or None if there is nothing to undo."""
        if "--to" in arguments:
            return self.tags[arguments[1]][1]
        if arguments:
            before, after, _ = self.tags[arguments[0]]
            return (self.effect - (after - before)) | (before - after)
        return self.effect - {newest} if (newest := self.newest()) else None

    def newest(self):
        return max(self.effect - self.direct)

    def is_ungated(self):
        then = next(after for _, after, change in self.tags.values() if change == self.newest())
        return max(self.effect) in self.direct and self.texts(then) != self.texts(self.effect)

    def is_torn(self, effect):
        """Whether two versions of one line would stand side by side."""
        shown = [line for path in self.files for line in self.lines(path, effect)]
        origins = []
        for line in shown:
            while line.replaces:
                line = line.replaces
            origins.append(line)
        return len(set(origins)) < len(origins)

    def passing(self, effect, cases):
        files = self.texts(effect)
        needs = {case["id"]: [case["function"], self.calls.get(case["function"], "double")] for case in cases}
        return {
            case for case, names in needs.items() if all(f"functions/{name}.py" in files for name in names)
        }


def files_of(kb):
    paths = (path for path in kb.path("").rglob("*") if path.is_file() and path.parent.name != "intents")
    return {str(path.relative_to(kb.path(""))): path.read_text().splitlines() for path in paths}


def unordered(files):
    """A line that comes back to a list may stand before or after one that took its place."""
    return {path: sorted(lines) if path in (CASES, ROUTING) else lines for path, lines in files.items()}


def written(files):
    return {path: "\n".join(lines) + "\n" for path, lines in files.items()}


def roll_back(kb, model, had, story):
    """Draws one rollback and checks it. Gives its kind and how it ended."""
    kind, tag = (
        model.draw.choice(["bare", "tag", "tag", "tag", "to"]),
        model.draw.choice(list(model.tags)[-5:]),
    )
    arguments = {"bare": [], "tag": [tag], "to": ["--to", tag]}[kind]
    effect, old, refs = model.plan(arguments), files_of(kb), kb.refs()
    wanted = model.texts(effect or model.effect)
    skip = ["--untested"] if wanted.keys() >= old.keys() and model.draw.random() < 0.8 else []
    done = kb.cli("rollback", "--json", *arguments, *skip)
    story.append(f"rollback {' '.join(arguments + skip)}: {done.verdict if done.out else done.err}")
    is_ungated = kind == "bare" and effect and model.is_ungated()
    if done.code:
        assert done.code in (2, 3) and (kb.refs(), files_of(kb)) == (refs, old)
        if done.code == 2:
            assert kind == "tag" or unordered(wanted) == unordered(old)
            return kind, "nothing to undo"
        assert kind != "to" and done.verdict[1] == ("ungated" if is_ungated else "conflict")
        assert is_ungated or kind != "bare" or all(effect != before for before, _, _ in model.tags.values())
        return kind, "loss" if done.json["blueprints"] else done.verdict[1]

    new, evidence = files_of(kb), done.json["rollback"]["evidence"]
    assert effect and not is_ungated and not model.is_torn(effect)
    assert unordered(new) == unordered(wanted)
    assert evidence == ("had-before" if new in had else "untested" if skip else "tested")
    cases = [json.loads(row) for row in new[CASES]]
    assert evidence != "tested" or model.passing(model.effect, cases) <= model.passing(effect, cases)
    for path in (CASES, ROUTING):
        assert kind == "to" or [x for x in new[path] if x in old[path]] == [
            x for x in old[path] if x in new[path]
        ]
        places = {text: place for place, text in enumerate(new[path])}
        shown = model.lines(path, effect)
        in_order = iter(sorted(shown, key=lambda line: places[line.text]))
        model.files[path] = [next(in_order) if line in shown else line for line in model.files[path]]
    model.tags[done.json["releases"][0]] = (model.effect, effect, None)
    model.effect = effect
    had += [old, new]
    return kind, evidence


def live_through(kb, seed):
    model, had, story, endings = Model(random.Random(seed)), [], [f"seed {seed}"], Counter()
    kb.commit(written(model.texts(model.effect)))
    for step in range(STEPS):
        if step >= 4 and model.draw.random() < 0.6:
            try:
                endings[roll_back(kb, model, had, story)] += 1
            except AssertionError as error:
                error.add_note("\n".join(story))
                raise
            continue
        before, old, files = model.effect, files_of(kb), written(model.make_change())
        if step and model.draw.random() < 0.15:
            model.direct.add(model.change)
            kb.commit(files)
            story.append(f"direct commit: {files}")
        else:
            tag = release_unrun(kb, files)
            model.tags[tag] = (before, model.effect, model.change)
            had += [old, files_of(kb)]
            story.append(f"{tag}: {files}")
    rollbacks = {kb.tip(tag) for tag, (_, _, change) in model.tags.items() if change is None}
    assert not [fault for fault in kb.cli("verify", "--json").json["faults"] if fault["commit"] in rollbacks]
    return endings


def test_a_rollback_holds_or_gives_exactly_the_right_files(tmp_path, record_property):
    seeds = range(*map(int, os.environ.get("ROLLBACK_HISTORIES", "4").split(":")))
    endings = sum(
        (live_through(KnowledgeBase.create(tmp_path / str(seed)), seed) for seed in seeds), Counter()
    )
    record_property("endings", dict(endings))
    through = Counter()
    for (kind, ending), count in endings.items():
        through.update(
            dict.fromkeys([kind, ending], count) if ending in ("had-before", "tested", "untested") else {}
        )
    assert all(through[each] for each in ("bare", "tag", "to", "had-before", "tested")), endings
    assert through["bare"] + through["tag"] + through["to"] >= 0.4 * endings.total(), endings
