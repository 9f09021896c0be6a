# With no `entry` or `command`, the built-in agent runs prompts/system.md.
# Add `model: NAME` to pin a model. A change of model is then a candidate like any other.
parameters: {temperature: 0, max_tokens: 16}
