import json

HALF = "def half(n):\n    return n / 2\n"


def descriptor(name, description, **properties):
    parameters = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    return json.dumps({"name": name, "description": description, "parameters": parameters})
