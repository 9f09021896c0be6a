"""Scripts for the engine's roles, told apart by how their prompts begin."""

OPENINGS = {
    "requirement": "You turn a request",
    "tester": "You write tests",
    "coder": "You write one Python function",
    "intermediate": "You review a Python function",
    "final": "You give the last review",
    "dispatcher": "You answer requests by calling tools",
    "critic": "You review one run",
    "diagnoser": "You write a short Python script",
    "synthesizer": "You improve an AI agent",
}
ACCEPT = {"verdict": "accept", "feedback": ""}
TESTERS_LATER_TASKS = {"unit_tester": "These tests exist:", "recheck": "Work out each of these tests afresh"}


def role_of(request):
    role = next((role for role, opening in OPENINGS.items() if request.system.startswith(opening)), "agent")
    if role != "tester":
        return role
    task = request.body["messages"][1]["content"]
    return next((name for name, words in TESTERS_LATER_TASKS.items() if words in task), role)


def by_role(**scripts):
    def script(request):
        reply = scripts[role_of(request)]
        return reply(request) if callable(reply) else reply

    return script


def asked(model, role):
    return [request for request in model.requests if role_of(request) == role]


def asserting(*claims):
    """A tester's answer."""
    return fenced("\n".join(f"assert {claim}" for claim in claims))


def fenced(source):
    return f"Here it is:\n```python\n{source}\n```\n"
