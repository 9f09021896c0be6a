from pathlib import Path

from agents import Agent, Runner, function_tool


@function_tool
def order_status(order_id: str) -> str:
    """Say where an order is."""
    return f"{order_id} has shipped"


agent = Agent(name="Support", instructions=Path("prompts/system.md").read_text(), tools=[order_status])


async def answer(question):
    return (await Runner.run(agent, question)).final_output
