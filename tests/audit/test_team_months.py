"""A team's month, drawn from a seed and played from two clones, against a model of what is true.

The agent is a table of answers, so the test can tell what any tree passes without running it.
For a longer run, set TEAM_MONTHS to a number of months, or to a range of seeds such as 100:200.
"""

import json
import os
import random

import pytest

from tests.support.agents import prompt
from tests.support.knowledge_base import KnowledgeBase
from tests.support.remote import Remote
from tests.support.scripted_model import error

pytestmark = pytest.mark.long

STEPS = 9
TOPICS = ("a", "b", "c")
AGENT = """
import json, os, urllib.request
def answer(topic):
    turns = [{"role": "user", "content": "up?"}]
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    body = json.dumps({"model": "m", "messages": turns}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, body, key))
    if topic == "files":
        paths = [os.path.join(at, name) for at, _, names in os.walk(".") for name in names]
        return {path[2:]: open(path).read() for path in paths}
    return open(f"data/{topic}.txt").read().split()[0]
"""
SEES_ITS_FILES = {"id": "files", "input": "files", "scorer": "json", "expected": {}}


def case_file(topic, expected):
    return {f"evals/cases/{topic}.jsonl": [{"id": topic, "input": topic, "expected": expected}]}


class Month:
    def __init__(self, kb, model, seed):
        self.draw, self.model, self.number = random.Random(seed), model, 0
        files = {
            "blueprint.yaml": "entry: agent:answer",
            "agent.py": AGENT,
            "evals/cases/files.jsonl": [SEES_ITS_FILES],
        }
        for topic in TOPICS:
            files |= {f"data/{topic}.txt": "yes", **case_file(topic, "yes")}
        self.origin = kb.commit(files | prompt("Unused."))
        self.remote = Remote(kb)
        self.clones = [
            KnowledgeBase(self.remote.clone().folder, ["--quick", "--push", "origin"]) for _ in range(2)
        ]

    def play(self):
        actions = [self.pull_request] * 3 + [
            self.direct_commit,
            self.hotfix,
            self.edit_a_case,
            self.roll_back,
            self.gate,
        ]
        for _ in range(STEPS):
            self.draw.choice(actions)(self.someone())
            if self.draw.random() < 0.7:
                self.release(self.someone())
        self.release(self.someone())

    def someone(self):
        kb, self.number = self.draw.choice(self.clones), self.number + 1
        kb.git("pull", "-q", "--ff-only", "origin", "main")
        return kb

    def change(self, kb, risk):
        """Sets one answer to what its case expects, or with that chance to something else."""
        topic = self.draw.choice(TOPICS)
        answer = "no" if self.draw.random() < risk else self.expected(kb, "main", topic)
        return {f"data/{topic}.txt": f"{answer} {self.number}"}

    def land(self, kb, branch, *flags):
        if kb.gate("--check", branch, *flags).code == 0:
            if self.draw.random() < 0.2:  # so that the pull request is not up to date
                kb.commit({f"data/note-{self.number}.txt": "A note."})
            kb.merge(branch, self.draw.choice(["merge", "squash", "rebase"]))
            kb.git("push", "-q", "origin", "main")

    def pull_request(self, kb):
        self.land(kb, kb.pull_request(self.change(kb, 0.15), f"pr-{self.number}"))

    def gate(self, kb):
        assert kb.gate(kb.candidate(self.change(kb, 0), "refactor", str(self.number))).code in (0, 3)

    def direct_commit(self, kb):
        kb.commit(self.change(kb, 0.5))
        kb.git("push", "-q", "origin", "main")

    def edit_a_case(self, kb):
        topic, word = self.draw.choice(TOPICS), f"w{self.number}"
        answer = {f"data/{topic}.txt": word} if self.draw.random() < 0.8 else {}
        branch = kb.pull_request(case_file(topic, word) | answer, f"pr-{self.number}")
        self.land(kb, branch, "--approve", kb.tip(branch))

    def hotfix(self, kb):
        files, self.model.script = self.change(kb, 0.5), lambda request: error(503)
        kb.cli("cache", "--clear")
        if self.draw.random() < 0.5:
            done = kb.gate(kb.candidate(files, "refactor", str(self.number)), "--override", "Down")
            assert done.json["status"] == "untested" or "discarded" in done.json["warnings"][-1]
        else:
            self.land(kb, kb.pull_request(files, f"pr-{self.number}"), "--override", "Down")
            assert {each["status"] for each in kb.release().json["decisions"] if each["override"]} <= {
                "untested"
            }
        self.model.script = lambda request: "ok"

    def roll_back(self, kb):
        if tags := self.remote.git("tag").split():
            arguments = [*self.draw.choice([[], ["--to"]]), self.draw.choice(tags), "--push", "origin"]
            if self.draw.random() < 0.5:
                assert kb.cli("rollback", *arguments).code in (0, 2, 3)
            elif (done := kb.cli("rollback", "--branch", *arguments)).code == 0:
                self.land(kb, done.out.strip())
                for each in (kb, self.remote):
                    each.git("branch", "-D", done.out.strip())

    def release(self, kb):
        main = self.remote.tip()
        done = kb.release()
        for each in done.json["decisions"]:
            if "needs-approval" in (reason["code"] for reason in each["reasons"]):
                done = kb.release("--approve", each["candidate"]["commit"])
        assert (done.code in (0, 1, 3), self.remote.tip()) == (True, main), done

    def expected(self, kb, commit, topic):
        return json.loads(kb.git("show", f"{commit}:blueprints/demo/evals/cases/{topic}.jsonl"))["expected"]

    def passing(self, kb, commit):
        answers = {
            each: kb.git("show", f"{commit}:blueprints/demo/data/{each}.txt").split()[0] for each in TOPICS
        }
        return {topic for topic, answer in answers.items() if answer == self.expected(kb, commit, topic)}


def seeds():
    start, _, end = os.environ.get("TEAM_MONTHS", "1").rpartition(":")
    return range(int(start or 0), int(end))


@pytest.mark.parametrize("seed", seeds())
def test_every_tag_is_tested_or_marked(empty, model, tmp_path, seed):
    month = Month(empty, model, seed)
    month.play()
    kb = month.remote.clone()
    statuses, audit = kb.statuses(), kb.cli("verify", "--json").json
    tags = kb.git("tag", "--sort=version:refname").split()
    assert set(statuses) == set(tags)

    # No case is waived and every one passes at first, so a release that has passed may fail none.
    for tag in tags:
        assert statuses[tag] == "untested" or (statuses[tag] == "passed") == (
            month.passing(kb, tag) == {*TOPICS}
        ), tag
    for status in ("untested", "failed"):
        named = [each for each in audit[f"{status}_releases"] if each in tags]
        assert named == [tag for tag in tags if statuses[tag] == status]
    assert {fault["code"] for fault in audit["faults"]} <= {"bypass", "failed"}
    if month.passing(kb, "main") == {*TOPICS}:  # then `release` has tagged it
        assert kb.git("diff", tags[-1] if tags else month.origin, "main", "--", ":!*/intents/*") == ""
    else:
        assert audit["faults"] or audit["untested"]

    for tag in tags:
        folder = tmp_path / tag
        assert kb.cli("export", tag, folder).code == 0
        root = folder / "blueprints/demo"
        exported = {
            str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()
        }
        assert exported == kb.results(tag)["files"]["output"]
        faults = {fault["code"] for fault in kb.cli("verify", "--deployed", folder, "--json").json["faults"]}
        assert faults - {"rolled-back"} == {statuses[tag]} - {"passed"}
        assert tag != tags[-1] or "rolled-back" not in faults
