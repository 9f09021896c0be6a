# With no `entry`, the built-in agent runs prompts/system.md with the tools in tools/.
# It uses the engine's model, unless `model: NAME` stands here.
parameters: {}
