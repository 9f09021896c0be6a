from pathlib import Path

from google import genai

client = genai.Client()
ORDER_STATUS = {
    "type": "function",
    "name": "order_status",
    "description": "Say where an order is.",
    "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}},
}


def answer(question):
    settings = {
        "model": "gemini-flash-latest",
        "system_instruction": Path("prompts/system.md").read_text(),
        "tools": [ORDER_STATUS],
    }
    interaction = client.interactions.create(input=question, **settings)
    results = [
        {
            "type": "function_result",
            "call_id": step.id,
            "name": step.name,
            "result": f"{step.arguments['order_id']} has shipped",
        }
        for step in interaction.steps
        if step.type == "function_call"
    ]
    if results:
        interaction = client.interactions.create(
            input=results, previous_interaction_id=interaction.id, **settings
        )
    return interaction.output_text
