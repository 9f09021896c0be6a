"""Landlock, by its three system calls. See the kernel's userspace-api/landlock document."""

from __future__ import annotations

import os
import struct

from .libc import PR_SET_NO_NEW_PRIVS, call

OLDEST_ABI = 4  # the first that can refuse TCP connections (Linux 6.7)

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
RULE_PATH_BENEATH, RULE_NET_PORT = 1, 2
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1, 2, 4, 8, 1 << 14
READ = EXECUTE | READ_FILE | READ_DIR
ALL_FILE_ACCESS = (1 << 15) - 1
BIND_TCP, CONNECT_TCP = 1, 2
SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 3

DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


def abi() -> int:
    try:
        return call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def scopes_signals() -> bool:
    """Whether Landlock itself keeps signals inside the sandbox, as it does from Linux 6.12."""
    return abi() >= 6


def restrict(
    readable: list[str], listable: list[str], writable: list[str], ports: list[int], *, network: bool
) -> None:
    if abi() < OLDEST_ABI:
        raise OSError("Landlock needs Linux 6.7 or later, with the module enabled")
    refused = 0 if network else BIND_TCP | CONNECT_TCP
    scopes = SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if scopes_signals() else 0
    attributes = struct.pack("QQQ", ALL_FILE_ACCESS, refused, scopes)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for path in [*readable, "/proc"]:
        _allow(ruleset, path, READ)
    for path in listable:
        _allow(ruleset, path, READ_DIR)
    for path in DEVICES:
        _allow(ruleset, path, READ_FILE | WRITE_FILE | TRUNCATE)
    for path in writable:
        _allow(ruleset, path, ALL_FILE_ACCESS)
    for port in () if network else ports:
        call("syscall", ADD_RULE, ruleset, RULE_NET_PORT, struct.pack("QQ", BIND_TCP, port), 0)
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def restrict_files(usable: list[str], listable: list[str], readable: list[str]) -> None:
    """Limits files alone, and leaves the network and signals as they are."""
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    ruleset = call("syscall", CREATE_RULESET, struct.pack("Q", ALL_FILE_ACCESS), 8, 0)
    for paths, access in ((usable, ALL_FILE_ACCESS), (listable, READ_DIR), (readable, READ)):
        for path in paths:
            _allow(ruleset, path, access)
    call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: str, access: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return
    if not os.path.isdir(path):
        access &= EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE
    call("syscall", ADD_RULE, ruleset, RULE_PATH_BENEATH, struct.pack("=Qi", access, descriptor), 0)
    os.close(descriptor)
