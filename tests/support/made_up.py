"""Credentials made at run time, so that the repository holds nothing that looks like one."""

import random
import string


def token(seed):
    """A value that is secret only because a variable holds it."""
    return "t7" + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=34))


def shaped_key(seed):
    """A key that is known by its shape."""
    return "sk-" + token(seed)
