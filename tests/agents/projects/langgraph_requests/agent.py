import os
from pathlib import Path

import requests
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def order_status(order_id: str) -> str:
    """Say where an order is."""
    headers = {"Authorization": f"Bearer {os.environ['ORDERS_API_KEY']}"}
    return requests.get(f"https://orders.invalid/orders/{order_id}", headers=headers, timeout=30).text


model = ChatOpenAI(model="gpt-5").bind_tools([order_status])


def think(state):
    return {
        "messages": [model.invoke([("system", Path("prompts/system.md").read_text()), *state["messages"]])]
    }


builder = StateGraph(MessagesState)
builder.add_node(think)
builder.add_node("tools", ToolNode([order_status]))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()


def answer(question):
    return graph.invoke({"messages": [("user", question)]})["messages"][-1].content
