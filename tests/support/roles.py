"""Scripts for the engine's roles, told apart by how their prompts begin."""

OPENINGS = {
    "requirement": "You turn a request",
    "tester": "You write tests",
    "unit_tester": "You write unit tests",
    "coder": "You write one Python function",
    "intermediate": "You review a Python function",
    "final": "You give the last review",
    "pytest_tester": "You write pytest tests",
    "failed_call": "You say what a Python function ought",
    "dispatcher": "You answer requests by calling tools",
    "choice": "You pick the next step",
    "missing_tool": "You specify the general",
    "arguments": "You fill in a tool's",
    "reply": "You answer a request in a plain",
    "critic": "You review one run",
    "diagnoser": "You write a short Python script",
    "synthesizer": "You improve an AI agent",
}
ACCEPT = {"verdict": "accept", "feedback": ""}


def role_of(request):
    return next((role for role, opening in OPENINGS.items() if request.system.startswith(opening)), "agent")


def by_role(**scripts):
    def script(request):
        reply = scripts[role_of(request)]
        return reply(request) if callable(reply) else reply

    return script


def asked(model, role):
    return [request for request in model.requests if role_of(request) == role]


def fenced(source):
    return f"Here it is:\n```python\n{source}\n```\n"
