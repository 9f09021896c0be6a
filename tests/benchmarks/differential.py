"""Generated answers, tool calls and assertions, graded by the real promptfoo and by `selfrelease run`.

python -m tests.benchmarks.differential NODE_MODULES, where `npm install promptfoo` has made that folder.
"""

import json
import os
import random
import re
import subprocess
import tempfile
from pathlib import Path

import click

from tests.support.agents import code
from tests.support.knowledge_base import KnowledgeBase
from tests.support.scripted_model import ScriptedModel, call, tool_calls

THEIRS = """
const tests = JSON.parse(require("fs").readFileSync(0, "utf8"));
const { assertions } = require("promptfoo");

async function passes({ vars, assert, threshold }) {
  const test = { vars, assert, threshold }, providerResponse = { output: vars.say };
  if (!vars.calls) return (await assertions.runAssertions({ test, providerResponse })).pass;
  const spans = JSON.parse(vars.calls).map(([name, args], place) => ({
    spanId: `${place}`, name, startTime: place,
    attributes: { "tool.name": name, "tool.arguments": JSON.stringify(args) },
  }));
  const trace = { traceId: "t", traceData: { traceId: "t", spans } };
  return (await assertions.runAssertion({ assertion: assert[0], test, providerResponse, ...trace })).pass;
}

(async () => {
  const results = [];
  for (const test of tests) results.push(await passes(test));
  process.stdout.write(`\\n${JSON.stringify(results)}\\n`, () => process.exit(0));
})();
"""
AGENT = """
def answer(given):
    if "calls" in given:
        ask(given["calls"], tools=[{"type": "function", "function": {"name": "any"}}])
    return given["say"]
"""
WORDS = ["Oslo", "oslo", "Osla", "2,500", "left", "Straße", "42"]
HALF_AN_OBJECT = '{"id": '
ANSWERS = ['{"id": "A17", "n": 3}', '{"id": 17}', "[1, 2]", 'See {"id": "A17"} here', HALF_AN_OBJECT, "null"]
SCHEMAS = [
    None,
    {"type": "object", "required": ["id"]},
    {"type": "object", "properties": {"id": {"type": "string"}}},
]
CODE = {
    "python": [
        "len(output) > 8",
        "len(output) % 3 / 2",
        "json.loads(output)['n'] == 3",
        "short = len(output) < 9\nreturn {'pass': short, 'score': 0.4, 'reason': 'length'}",
    ],
    "javascript": [
        "output.length > 8",
        "output.length % 3 / 2",
        "JSON.parse(output).n === 3",
        "const words = output.split(' '); words.includes(context.vars.word)",
        "const short = output.length < 9;\nreturn {pass: short, score: 0.4, reason: 'length'};",
    ],
}
TOOLS = ["order_status", "order_list", "Refund"]
ARGUMENTS = [{}, {"id": "A17"}, {"id": "A17", "page": 1}, {"id": "B42", "items": [{"sku": 5, "n": 2}]}]


class Generator(random.Random):
    def test(self, number):
        words = " ".join(self.sample(WORDS, self.randint(1, 3)))
        variables = {"say": self.choice([words, words, self.choice(ANSWERS)]), "word": self.choice(WORDS)}
        if number % 3 == 0:
            calls = [[self.choice(TOOLS), self.choice(ARGUMENTS)] for _ in range(self.randint(0, 4))]
            return {"vars": variables | {"calls": json.dumps(calls)}, "assert": [self.on_tools()]}
        return {"vars": variables, **self.listed(self.on_text_or_a_set)}

    def listed(self, make):
        """The first has weight, since we refuse a list that can never fail."""
        members = [
            make() | self.maybe(weight=[0.5, 2, 3] + [0] * place) for place in range(self.randint(1, 3))
        ]
        return {"assert": members, **self.maybe(threshold=[0.25, 0.5, 0.7, 1])}

    def maybe(self, **options):
        return {name: self.choice(values) for name, values in options.items() if self.random() < 0.4}

    def typed(self, kind, value, **more):
        return {
            "type": self.choice(["", "not-"]) + kind,
            **({} if value is None else {"value": value}),
            **more,
        }

    def on_text_or_a_set(self):
        return {"type": "assert-set", **self.listed(self.on_text)} if self.random() < 0.15 else self.on_text()

    def on_text(self):
        if self.random() < 0.2:
            language = self.choice(list(CODE))
            return self.typed(language, self.choice(CODE[language]), **self.maybe(threshold=[0.3, 0.5, 1]))
        if self.random() < 0.1:
            return self.typed("levenshtein", self.choice(WORDS), **self.maybe(threshold=[0, 1, 9]))
        lists = [self.sample(WORDS, 2), '"2,500", left', "Oslo,42"]
        values = {
            "equals": [*WORDS, {"id": 17}, [1, 2], 42],
            **dict.fromkeys(["contains", "icontains", "starts-with"], (*WORDS, "{{word}}")),
            **{f"{case}contains-{which}": lists for case in ("", "i") for which in ("any", "all")},
            "regex": [r"^Os", r"\d+$", r"l[ae]\b"],
            **dict.fromkeys(["is-json", "contains-json"], SCHEMAS),
        }
        kind = self.choice(list(values))
        transform = {"transform": "output.toLowerCase()"} if self.random() < 0.1 else {}
        return self.typed(kind, self.choice(values[kind]), **transform)

    def on_tools(self):
        def name():
            return self.choice([*TOOLS, "order_*", "refund", "cancel"])

        arguments = self.maybe(mode=["exact", "partial"], ignore=["page", ["it*"]], defaults=[{"page": 1}])
        values = {
            "tool-used": [
                name(),
                [name(), name()],
                {"name": name(), "min": 0, "max": 1},
                {"pattern": name(), "min": 2},
            ],
            "tool-args-match": [
                {"name": name(), "args": self.choice([*ARGUMENTS, {"items": [{"sku": 5}]}]), **arguments}
            ],
            "tool-sequence": [[name(), name()], {"mode": "exact", "steps": [name()]}],
            "step-count": [{"type": "tool", "max": 2}, {"min": 1, "max": 3}, {"pattern": name(), "min": 1}],
        }
        kind = self.choice(list(values))
        return self.typed(f"trajectory:{kind}", self.choice(values[kind]))


def theirs(tests, node_modules, folder):
    variables = {
        "NODE_PATH": str(node_modules.resolve()),
        "PROMPTFOO_CONFIG_DIR": str(folder),
        "PROMPTFOO_DISABLE_TELEMETRY": "1",
    }
    printed = subprocess.check_output(
        ["node", "-e", THEIRS], input=json.dumps(tests).encode(), env=os.environ | variables
    )
    return json.loads(printed.splitlines()[-1])


def ours(tests, folder):
    def script(request):
        reply = tool_calls(*(call(name, **arguments) for name, arguments in json.loads(request.last)))
        reply.body["choices"][0]["message"]["content"] = "ok"
        return reply

    model = ScriptedModel()
    model.script = script
    os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="scripted")
    kb = KnowledgeBase.create(folder / "ours")
    kb.git("config", "user.name", "benchmark")
    kb.git("config", "user.email", "benchmark@example.com")
    kb.commit({**code(AGENT), "evals/cases/a.jsonl": [{"id": n, **each} for n, each in enumerate(tests)]})
    return [each["passed"] for each in kb.results().values()]


def is_deliberate(test):
    is_half = test["vars"]["say"] == HALF_AN_OBJECT and "contains-json" in json.dumps(test["assert"])
    return is_half or weighs_a_negated_number(test)


def weighs_a_negated_number(fields, weighed=False):
    weighed = weighed or "threshold" in fields
    return any(
        weighs_a_negated_number(each, weighed)
        if "assert" in each
        else weighed
        and each["type"] in ("not-python", "not-javascript")
        and re.search("% 3|score", each["value"])
        for each in fields["assert"]
    )


@click.command()
@click.argument("node_modules", type=click.Path(exists=True, path_type=Path))
@click.option("--tests", "count", default=600)
@click.option("--seed", default=0)
def main(node_modules, count, seed):
    generator = Generator(seed)
    tests = [generator.test(number) for number in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        results = theirs(tests, node_modules, Path(folder)), ours(tests, Path(folder))
    differing = [each for each in zip(*results, tests, strict=True) if each[0] != each[1]]
    for their_result, our_result, test in differing:
        print(f"promptfoo {their_result}, selfrelease {our_result}: {json.dumps(test)}")
    deliberate = sum(is_deliberate(test) for *_, test in differing)
    print(f"{count} tests, of which promptfoo passes {sum(results[0])}.")
    print(f"{len(differing)} differ, {deliberate} of them on purpose.")
    raise SystemExit(len(differing) > deliberate)


if __name__ == "__main__":
    main()
