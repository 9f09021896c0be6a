# With no `entry` or `command`, the built-in agent runs prompts/system.md.
# Add `model: NAME` to pin a model. A change of model is then a candidate like any other.
# `parameters` are sent as they are. Reasoning models refuse `temperature` and `max_tokens`.
parameters: {}
