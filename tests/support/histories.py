"""Seeded histories of `run` and `gate` in one repository, on an agent whose truth is known.

The prompt gives each topic a level of help, and the provider needs a level for each. The topic's case
passes if the help is enough. A candidate changes the help or only its wording, and drift changes the need.

A reply depends on the seed, the request and how often that request was seen. A command that is cut short
runs one case at a time, so that threads do not choose where it is cut.
"""

import contextlib
import json
import math
import os
import random
import re
import threading
from collections import Counter
from dataclasses import dataclass, field, replace
from unittest import mock

from tests.support.knowledge_base import BENCHMARK_IDENTITY, KnowledgeBase
from tests.support.roles import role_of
from tests.support.scripted_model import Raw, ScriptedModel, completion, error

TOPICS = ("hours", "refunds", "parcels", "invoices", "vouchers", "repairs", "accounts", "sizes")
ANCHOR = TOPICS[0]
"""It always passes, since a suite that passes nothing is rightly held."""
FLAKY = TOPICS[1::3]
SLIPS = {"agent": (0.01, 0.3), "judge": (0.01, 0.15)}
"""Under noise, how often each errs on a solid topic, and on a flaky one."""

CONDITIONS = ("steady", "noisy", "outage")
AGENTS = ("built-in", "coded", "fallback")
SCORERS = ("critic", "contains", "by_model", "by_service")

HARMLESS, NO_OP, REAL_FIX, HARMFUL = "harmless refactor", "no-op fix", "real fix", "breaks a solid case"
RIGHT = {HARMLESS: "promote", NO_OP: "discard", REAL_FIX: "promote", HARMFUL: "discard"}
STATED_RATES = {HARMLESS: 0.05, NO_OP: 0.05, REAL_FIX: 0.1, HARMFUL: 0.05}
"""The most wrong verdicts under noise: alpha for the first two, and the noise benchmark's targets."""
SIGNIFICANCE = 0.01
EXIT_CODES = {"promote": 0, "discard": 1, "hold": 3}
MOST_RESUMES = 30

OUTAGES = {
    "no credit": error(400, "Your credit balance is too low"),
    "404": error(404, "There is no such model"),
    "401": error(401, "The key is revoked"),
    "429": error(429, "Too many requests"),
    "503": error(503, "Service unavailable"),
    "529": error(529, "Overloaded"),
    "an error in a 200": Raw(200, {"error": {"message": "The upstream failed"}}),
    "an error as the finish": completion("error", content=""),
}
REFUSALS = {"403": error(403, "Not allowed"), "filter": error(400, "Stopped by the content filter")}
BAD_JUDGMENTS = {"nonsense": {"passed": "perhaps"}, "no verdict": {}}
"""A Python scorer returns the first, and raises on the second."""

CLIENT = """
    import json, os, socket

    def ask(system, text):
        turns = [{"role": "system", "content": system}, {"role": "user", "content": text}]
        body = json.dumps({"model": "scripted", "messages": turns})
        port = int(os.environ["OPENAI_BASE_URL"].split(":")[2].split("/")[0])
        lines = ["POST /v1/chat/completions HTTP/1.0", f"Content-Length: {len(body)}"]
        lines += ["Authorization: Bearer " + os.environ["OPENAI_API_KEY"], "", body]
        with socket.socket() as proxy:  # urllib would cost more than all the rest of a trial
            proxy.connect(("127.0.0.1", port))
            proxy.sendall("\\r\\n".join(lines).encode())
            head, _, reply = proxy.makefile("rb").read().decode().partition("\\r\\n\\r\\n")
        if head.split()[1] != "200":
            raise RuntimeError(reply)
        return json.loads(reply)["choices"][0]["message"]["content"]
"""
AGENT = """
    import os
    from client import ask

    with open(os.path.join(os.path.dirname(__file__), "prompts/system.md")) as prompt:
        HINTS = {line.split(":")[0]: line for line in prompt}

    def coded(topic):
        return ask(HINTS[topic], topic)

    def fallback(topic):
        try:
            return coded(topic)
        except RuntimeError:
            return "Please try again later."
"""
PYTHON_SCORERS = {
    "by_model": """
        import json
        from client import ask

        def by_model(output, case):
            return json.loads(ask("Judge", case["input"] + " " + output))["passed"]
    """,
    "by_service": """
        import json, urllib.request

        def by_service(output, case):
            turns = [{"role": "system", "content": "Judge"}]
            turns += [{"role": "user", "content": case["input"] + " " + output}]
            direct = urllib.request.OpenerDirector()
            for name in ("HTTPHandler", "HTTPErrorProcessor", "HTTPDefaultErrorHandler"):
                direct.add_handler(getattr(urllib.request, name)())
            with direct.open("SERVICE", json.dumps({"messages": turns}).encode()) as reply:
                return json.load(reply)["passed"]
    """,
}


@dataclass(frozen=True)
class Fault:
    """What goes wrong during one command."""

    name: str
    """A key of OUTAGES, REFUSALS or BAD_JUDGMENTS, or "slip": an answer's first judgment is wrong."""
    at: str = "provider"
    """Whose calls it meets: those of the "agent", of the "judge", or all that go to the "provider"."""
    topics: tuple = TOPICS
    after: int = 0
    """How many of those calls go well first."""
    lasts: float = math.inf

    def __str__(self):
        where = "" if self.topics == TOPICS else f" on {', '.join(self.topics)}"
        until = f" until call {self.after + self.lasts}" if self.lasts < math.inf else ""
        return f"{self.name} at the {self.at}{where}, from call {self.after + 1}{until}"


@dataclass
class World:
    """The scripted provider, judge and scoring service."""

    seed: object
    noisy: bool
    need: dict = field(default_factory=lambda: dict.fromkeys(TOPICS, 0))

    def __post_init__(self):
        self._seen, self._lock = Counter(), threading.Lock()
        self.begin(None)

    def begin(self, fault):
        self._fault, self._calls = fault, 0
        self.struck = set()
        """The topics that the fault has met in this command."""

    def passing(self, levels):
        return {topic for topic in TOPICS if levels[topic] >= self.need[topic]}

    def __call__(self, request):
        by_service = request.path.endswith("/service")
        role = "judge" if request.system == "Judge" or role_of(request) == "critic" else "agent"
        topic = next((each for each in TOPICS if each in request.last), None)
        with self._lock:
            struck = self._strikes({role} if by_service else {role, "provider"}, topic)
            self._seen[request.text] += 1
            times = self._seen[request.text]
        if reply := (OUTAGES | REFUSALS).get(struck):
            return reply
        if topic is None:  # the proxy's own check
            return "Hello"
        luck = random.Random(f"{self.seed} {request.text} {times}").random()
        slips = (struck, times) == ("slip", 1) or (self.noisy and luck < SLIPS[role][topic in FLAKY])
        if role == "agent":
            level, wording = re.search(rf"{topic}: level (-?\d+), (wording \d+)", request.system).groups()
            return f"{'CORRECT' if (int(level) >= self.need[topic]) != slips else 'MISTAKEN'}, in {wording}"
        passed = ("CORRECT, in" in request.last) != slips
        judgment = BAD_JUDGMENTS.get(struck, {"description": "Seen.", "passed": passed, "symptom": "none"})
        return Raw(200, judgment) if by_service else judgment

    def _strikes(self, places, topic):
        fault = self._fault
        if not (fault and fault.at in places and (fault.topics == TOPICS or topic in fault.topics)):
            return None
        self._calls += 1
        if not fault.after < self._calls <= fault.after + fault.lasts:
            return None
        self.struck.add(topic)
        return fault.name


@dataclass(frozen=True)
class Version:
    """A version of the agent: each topic's level of help, and its wording."""

    levels: dict
    wordings: dict
    kind: str = ""
    branch: str = "main"

    @property
    def prompt(self):
        return "".join(f"{t}: level {self.levels[t]}, wording {self.wordings[t]}\n" for t in TOPICS)


@dataclass(frozen=True)
class Gated:
    """One `gate` command, judged against the truth."""

    truth: str
    outcome: str
    wrong: bool
    story: str
    """The history up to and including it."""


class History:
    """One repository and one cache, with the commands that have run there."""

    def __init__(self, kb, world, agent, scorer):
        self.kb, self.world, self.scorer = kb, world, scorer
        self.main = Version(dict.fromkeys(TOPICS, 0), dict.fromkeys(TOPICS, 0))
        self.gates = []
        self._steps = [f"seed {world.seed}: the {agent} agent, scored by {scorer}"]
        self._candidates = 0
        self._main_has_run = False
        self._to_waive = []
        self._doubted = set()
        """The topics that some command may have seen main fail."""

    @property
    def passing(self):
        return self.world.passing(self.main.levels)

    def drift(self, *, worse=(), better=()):
        self.world.need |= {topic: self.main.levels[topic] + 1 for topic in worse}
        self.world.need |= {topic: self.main.levels[topic] for topic in better}
        self._steps.append(f"the provider drifts: worse on {[*worse]}, better on {[*better]}")

    def propose(self, kind, *, rewords=(), fixes=(), breaks=()):
        self._candidates += 1
        number, need = self._candidates, self.world.need
        levels = self.main.levels | {t: need[t] for t in fixes} | {t: need[t] - 1 for t in breaks}
        version = Version(levels, self.main.wordings | dict.fromkeys(rewords, number), kind)
        files = {"prompts/system.md": version.prompt, "NOTES.md": f"Edit {number}\n"}
        branch = self.kb.candidate(files, kind, f"edit-{number}")
        self._steps.append(f"{branch}, a {kind}: rewords {[*rewords]}, fixes {[*fixes]}, breaks {[*breaks]}")
        return replace(version, branch=branch)

    def run(self, fault=None):
        done = self._command(["run"], fault)
        self._steps[-1] += f": exit {done.code}"
        assert done.code == 0 or (done.code == 3 and self.world.struck), "\n".join([*self._steps, done.err])
        self._main_was_seen(whole=done.code == 0)

    def gate(self, candidate, *, dry_run=False, fault=None, max_calls=None):
        """Gates it, and says whether that ended in a hold."""
        flags = [*(["--dry-run"] if dry_run else []), *(["--max-calls", max_calls] if max_calls else [])]
        flags += [word for each in self._to_waive for word in ("--waive", each, "--reason", "Drift")]
        before = self.kb.tip()
        done = self._command(["gate", candidate.branch, *flags], fault)
        outcome, *reasons = done.verdict
        truth = self.truth_of(candidate)
        if outcome == "hold":
            spent = max_calls and done.json["usage"]["model_calls"] >= max_calls
            right = reasons[0] in self._reasons_to_hold(fault) | ({"budget"} if spent else set())
            # With the network open, a case that both sides have lost looks like an outage, and a person says.
            lost = set(done.flips["blind"]) - self.passing - self.world.passing(candidate.levels)
            if self.scorer == "by_service" and reasons[0] == "blind" and lost:
                right, self._to_waive = True, sorted({*self._to_waive, *lost})
        else:
            self._to_waive = []
            right = outcome in (RIGHT[truth], RIGHT[self.truth_of(candidate, self._unguarded(fault))])
        right &= self.world.noisy or self._are_true(done.flips, candidate)
        said = " ".join(f"[{each['code']}] {each['message']}" for each in done.json["reasons"])
        self._steps[-1] += f": {outcome} {said} (truth: {truth}){'' if right else '  <- WRONG'}"
        ending = "undecided" if reasons == ["undecided"] else outcome  # noise can cause that hold, at a rate
        self.gates.append(Gated(truth, ending, not right, "\n".join(self._steps)))

        moves_main = outcome == "promote" and not dry_run
        assert (done.code, self.kb.tip() != before) == (EXIT_CODES[outcome], moves_main), self.gates[-1].story
        if outcome != "hold":
            self._main_was_seen(whole=True)
        if moves_main:
            self.main = candidate
        return outcome == "hold"

    def truth_of(self, candidate, unguarded=frozenset()):
        """What the candidate is, with the provider as it is now."""
        main, changed = self.passing - unguarded, self.world.passing(candidate.levels) - unguarded
        if main - changed:
            return HARMFUL
        return HARMLESS if candidate.kind == "refactor" else REAL_FIX if changed - main else NO_OP

    def _are_true(self, flips, candidate):
        """A false flip is a wrong verdict, even where the outcome happens to be right."""
        main, changed = self.passing, self.world.passing(candidate.levels)
        return set(flips["regressed"]) <= main - changed and set(flips["fixed"]) <= changed - main

    def _command(self, arguments, fault):
        self.world.begin(fault)
        self._doubted |= set(TOPICS) - self.passing
        self._steps.append(" ".join(map(str, arguments)) + (f", with {fault}" if fault else ""))
        return self.kb.cli(*arguments, "--json", "--jobs", 1 if fault or "--max-calls" in arguments else 2)

    def _main_was_seen(self, *, whole):
        self._main_has_run |= whole
        self._doubted |= self.world.struck

    def _blinds(self, fault):
        """Whether it fails cases on both sides, where an outage would leave them unscored."""
        return fault and (fault.name in REFUSALS or (fault.name == "no verdict" and self.scorer != "critic"))

    def _reasons_to_hold(self, fault):
        if not self.world.struck or fault.name == "slip":
            return set()
        return {"blind", "no-evidence"} if self._blinds(fault) else {"unscored"}

    def _unguarded(self, fault):
        """The blind cases that may pass for known failures: a few, which main is not known to pass."""
        if not self._blinds(fault) or 2 * len(self.world.struck) > len(TOPICS):
            return set()
        return self.world.struck & self._doubted if self._main_has_run else self.world.struck


@contextlib.contextmanager
def history(folder, agent="coded", scorer="contains", *, seed="none", noisy=False):
    """A new history, in which main passes every case."""
    world = World(seed, noisy)
    with contextlib.closing(ScriptedModel()) as model, mock.patch.dict(os.environ, BENCHMARK_IDENTITY):
        model.script = world
        os.environ |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "", "SELFRELEASE_MODEL": "scripted"}
        os.environ.pop("SELFRELEASE_CACHE", None)
        started = History(KnowledgeBase.create(folder / "kb"), world, agent, scorer)
        files = {
            "prompts/system.md": started.main.prompt,
            "client.py": CLIENT,
            "evals/gate.yaml": json.dumps({"scorer": scorer, "network": scorer == "by_service"}),
            "evals/cases/all.jsonl": [{"id": each, "input": each, "expected": "CORRECT"} for each in TOPICS],
        }
        if agent != "built-in":
            files |= {"blueprint.yaml": f"entry: agent:{agent}", "agent.py": AGENT}
        if scorer in PYTHON_SCORERS:
            files["evals/scorers.py"] = PYTHON_SCORERS[scorer].replace("SERVICE", f"{model.url}/service")
        started.kb.commit(files)
        yield started


class Dice:
    """Draws what happens next in a history."""

    def __init__(self, past, condition):
        self._past, self._condition = past, condition
        self._random, self._decks = random.Random(past.world.seed), {}
        self._solid = [each for each in TOPICS[1:] if not (past.world.noisy and each in FLAKY)]

    def play_one_candidate(self):
        past = self._past
        if self._chance(0.4 if past.gates else 0.7):
            past.run(self._fault(TOPICS) if self._chance(0.5) else None)
        if self._chance(0.7):
            self.drift(TOPICS[1:])
        candidate, dry_run = self._candidate(), self._chance(0.4)
        if self._settle(candidate, dry_run) and dry_run and self._chance(0.4):
            self.drift(TOPICS[1:])
            self._settle(candidate, dry_run=False)

    def drift(self, among):
        """All of these topics one way, or a few of them each way."""
        way, some = self._deal("drift", ["worse", "better", "mixed"]), self._some(among)
        if way == "mixed":
            passing = self._past.passing
            self._past.drift(
                worse=[each for each in some if each in passing],
                better=[each for each in some if each not in passing],
            )
        else:
            self._past.drift(**{way: among})

    def _settle(self, candidate, dry_run):
        """Repeats the same command while it holds, with the fault gone. Says whether it was decided.

        Bystanders are the topics whose help the candidate leaves as it is.
        """
        past = self._past
        bystanders = [each for each in TOPICS if candidate.levels[each] == past.main.levels[each]]
        fault = self._fault(bystanders)
        max_calls = self._random.randint(12, 30) if not fault and self._chance(0.25) else None
        for _ in range(MOST_RESUMES):
            if not past.gate(candidate, dry_run=dry_run, fault=fault, max_calls=max_calls):
                return True
            if past.gates[-1].wrong and not fault:
                return False
            fault = None
            if self._chance(0.2):  # a gate keeps its own trials, so what it decides on must stay as it is
                self.drift(bystanders[1:])
        raise AssertionError(f"The gate never ends:\n{past.gates[-1].story}")

    def _candidate(self):
        past, draw = self._past, self._random
        passing = [each for each in self._solid if each in past.passing]
        failing = [each for each in self._solid if each not in past.passing]
        truth = self._deal("truth", [HARMLESS, HARMLESS, NO_OP, REAL_FIX, HARMFUL])
        rewords = draw.choice([TOPICS, TOPICS, self._some(TOPICS), ()])
        if truth == HARMFUL and passing:
            fixes = draw.sample(failing, 1) if failing and self._chance(0.5) else []
            kind = "fix" if fixes else "refactor"
            return past.propose(kind, rewords=rewords, fixes=fixes, breaks=draw.sample(passing, 1))
        if truth in (REAL_FIX, HARMFUL) and failing:
            return past.propose("fix", rewords=rewords, fixes=draw.sample(failing, 1))
        return past.propose("refactor" if truth == HARMLESS else "fix", rewords=rewords)

    def _fault(self, bystanders):
        """Slips meet only bystanders, and so hide no true flip. They are too few to tip the pool."""
        draw, scorer = self._random, self._past.scorer
        if self._condition == "steady" and scorer != "contains" and self._chance(0.7):
            return Fault("slip", "judge", tuple(draw.sample(bystanders, 3)))
        if self._condition != "outage":
            return None
        kinds = ["account", "account", "outage", "refusal"]
        kind = self._deal("fault", kinds if scorer == "contains" else [*kinds, "judge", "judgment"])
        when = {"after": draw.choice([0, draw.randrange(20)]), "lasts": draw.choice([1, 6, *[math.inf] * 4])}
        one = (draw.choice(TOPICS),)
        if kind == "refusal":
            return Fault(self._deal(kind, REFUSALS), "agent", one)
        if kind == "judgment":
            return Fault(self._deal(kind, BAD_JUDGMENTS), "judge", draw.choice([one, TOPICS]))
        if kind == "judge":
            return Fault(self._deal(kind, ["401", "429", "503"]), "judge", **when)
        return Fault(self._deal(kind, [*OUTAGES][:2] if kind == "account" else [*OUTAGES][2:]), **when)

    def _deal(self, deck, cards):
        """Draws without putting back, so that a short history still has variety."""
        if not self._decks.get(deck):
            self._decks[deck] = self._random.sample([*cards], len(cards))
        return self._decks[deck].pop()

    def _some(self, topics):
        return self._random.sample(topics, self._random.randint(1, 3))

    def _chance(self, chance):
        return self._random.random() < chance


def play(folder, condition, number, candidates):
    """The gates of one drawn history. Twelve numbers in a row cover each agent with each scorer."""
    agent, scorer = AGENTS[number % len(AGENTS)], SCORERS[number % len(SCORERS)]
    with history(folder, agent, scorer, seed=f"{condition}-{number}", noisy=condition == "noisy") as past:
        dice = Dice(past, condition)
        dice.drift(TOPICS[1:])
        for _ in range(candidates):
            dice.play_one_candidate()
    return past.gates


def broken_promises(condition, gates):
    """The stories of the wrong verdicts, less those of a truth whose stated rate allows for them."""
    wrong = [gate for gate in gates if gate.wrong]
    if condition == "noisy":
        wrong = [gate for gate in wrong if gate.outcome == "hold" or _is_over_its_rate(gate.truth, gates)]
    return [gate.story for gate in wrong]


def _is_over_its_rate(truth, gates):
    results = [gate.wrong for gate in gates if gate.truth == truth and gate.outcome != "hold"]
    total, rate = len(results), STATED_RATES[truth]
    fewer = sum(math.comb(total, n) * rate**n * (1 - rate) ** (total - n) for n in range(sum(results)))
    return 1 - fewer < SIGNIFICANCE
