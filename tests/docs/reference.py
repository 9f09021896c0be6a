"""Prints docs/cli.md, from the commands' own help."""

import sys

import click

from selfrelease.cli.main import COMMANDS, selfrelease


def reference():
    root = click.Context(
        selfrelease, info_name="selfrelease", terminal_width=100, **selfrelease.context_settings
    )
    sections = ["# Commands\n\nGenerated from `--help`.", f"```text\n{root.get_help()}\n```"]
    for name in COMMANDS:
        context = click.Context(selfrelease.get_command(root, name), root, info_name=name)
        inner = getattr(context.command, "commands", {}).items()
        for each in [click.Context(command, context, info_name=word) for word, command in inner] or [context]:
            sections.append(f"## {each.command_path.partition(' ')[2]}\n\n```text\n{each.get_help()}\n```")
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    sys.stdout.write(reference())
