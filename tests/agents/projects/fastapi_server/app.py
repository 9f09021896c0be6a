import json
from pathlib import Path

import requests
from fastapi import FastAPI
from openai import OpenAI
from pydantic import BaseModel

app, client = FastAPI(), OpenAI()
PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "order_status", "parameters": PARAMETERS}}]


class Chat(BaseModel):
    message: str


@app.post("/chat")
def chat(chat: Chat):
    messages = [
        {"role": "system", "content": Path("prompts/system.md").read_text()},
        {"role": "user", "content": chat.message},
    ]
    while True:
        reply = (
            client.chat.completions.create(model="gpt-5", messages=messages, tools=TOOLS).choices[0].message
        )
        if not reply.tool_calls:
            return {"reply": reply.content}
        messages.append(reply)
        for call in reply.tool_calls:
            order = json.loads(call.function.arguments)["order_id"]
            status = requests.get(f"http://localhost:8000/orders/{order}", timeout=30).json()["status"]
            messages.append({"role": "tool", "tool_call_id": call.id, "content": status})
