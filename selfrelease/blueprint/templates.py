"""The files that `init` starts a blueprint with, by their path from its folder."""

from collections.abc import Mapping

from selfrelease.blueprint import layout
from selfrelease.blueprint.yaml_files import dump_yaml

_CONFIG_HELP = b"""
# The model that writes functions and judges answers. --model and SELFRELEASE_MODEL come first.
# engine:
#   model: NAME
#   base_url: http://127.0.0.1:11434/v1
#   api_key_env: NAME    # the variable that holds that server's key, if it needs one

# What agents may call besides OpenAI, Anthropic, Gemini and Azure OpenAI. Each says live, mock or block.
# services:
#   search: {url: "https://search.example.com", key_env: SEARCH_KEY, live: true}

# US dollars a million tokens, for a model whose price is not known.
# prices:
#   NAME: {input: 1.0, output: 4.0}
"""

_TOLERANT_POLICY = b"""
# Real upgrades of an agent nearly always break a few cases. This lets through a change that breaks
# up to 5% of what passes, if it fixes twice as many. With 0, no regression passes.
max_regression_rate: 0.05
min_fixes_per_regression: 2
"""


def config_file(main_branch: str) -> bytes:
    return dump_yaml({"main": main_branch}) + _CONFIG_HELP


def toolbox() -> dict[str, bytes]:
    return {
        layout.SPEC: b"# Functions need nothing here. For an agent, add `entry: module:function`.\n",
        layout.GATE_SETTINGS: b"# No case that passes on main may break.\nmax_regression_rate: 0\n",
    }


def agent_settings(settings: Mapping[str, object]) -> bytes:
    return dump_yaml({key: value for key, value in settings.items() if value}) + _TOLERANT_POLICY


def example(name: str) -> dict[str, bytes]:
    folder = layout.examples_folder() / name
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def prompt_only() -> dict[str, bytes]:
    return {
        layout.SPEC: b"# With no `entry`, the built-in agent runs prompts/system.md.\nparameters: {}\n",
        layout.SYSTEM_PROMPT: b"Answer the user's message.\n",
    }
