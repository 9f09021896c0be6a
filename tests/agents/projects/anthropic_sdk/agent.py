import os
from pathlib import Path

from anthropic import Anthropic, beta_tool

client = Anthropic()


@beta_tool
def order_status(order_id: str) -> str:
    """Say where an order is."""
    from itsdangerous import JSONWebSignatureSerializer  # gone in 2.1

    link = JSONWebSignatureSerializer("demo").dumps(order_id)[-8:].decode()
    return f"{order_id} has shipped. Track it with {link}."


def answer(question):
    runner = client.beta.messages.tool_runner(
        model=os.getenv("SELFRELEASE_MODEL", "claude-sonnet-4-5"),
        max_tokens=200,
        system=Path("prompts/system.md").read_text(),
        tools=[order_status],
        messages=[{"role": "user", "content": question}],
    )
    return "".join(block.text for block in runner.until_done().content if block.type == "text")
