"""The places where a secret or a customer's data must not turn up."""

import subprocess


def in_git(kb):
    """The content of every object, even one that no ref reaches."""
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.check_output(command, cwd=kb.folder).decode(errors="replace") + kb.refs()


def in_state(kb, folder=""):
    files = kb.path(f"/.git/selfrelease/{folder}").rglob("*")
    return "".join(file.read_bytes().decode(errors="replace") for file in files if file.is_file())


def sent(model):
    return "".join(request.text for request in model.requests)
