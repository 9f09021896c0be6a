"""A system call filter for what neither namespaces nor Landlock cover."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct

from .libc import call

ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

# Each call's number on x86_64 and on aarch64, where it has one.
OUTLIVE_A_CASE = {
    "shmget": (29, 194), "semget": (64, 190), "msgget": (68, 186), "mq_open": (240, 180),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "unshare": (272, 97), "io_uring_setup": (425, 425),
}  # fmt: skip
REACH_THE_HOST = {
    "shmat": (30, 196), "shmctl": (31, 195), "semop": (65, 193), "semctl": (66, 191),
    "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187), "semtimedop": (220, 192),
    "setpriority": (141, 140), "sched_setscheduler": (144, 119), "sched_setattr": (314, 274),
}  # fmt: skip
# These pretend to work, because ordinary code calls them on its own files and children. Landlock
# would let them change any file of the user's, or take a process out of the group that we kill.
IGNORED = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466), "file_setattr": (469, 469), "setpgid": (109, 154), "setsid": (112, 157),
}  # fmt: skip
# The first argument of each is the process or thread that gets the signal.
SIGNALS = {
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
}  # fmt: skip
PIDFD_SEND_SIGNAL, FCNTL, IOCTL = (424, 424), (72, 25), (16, 29)
F_SETOWN, F_SETOWN_EX, FIOSETOWN, SIOCSPGRP = 8, 15, 0x8901, 0x8902
SOCKET, SOCKETPAIR, PRLIMIT, LISTEN = (41, 198), (53, 199), (302, 261), (50, 201)
CONNECT, SECCOMP = (42, 203), (317, 277)
SENDS_WITH_FLAGS = (((44, 206), 3), ((46, 211), 2), ((307, 269), 3))  # sendto, sendmsg, sendmmsg

LOAD, AND, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
ALLOW, NOTIFY, PRETEND, DENY = 0x7FFF0000, 0x7FC00000, 0x50000, 0x50000 | errno.EPERM
NUMBER, ARCHITECTURE, X32_CALLS = 0, 4, 0x40000000
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE_RECV = 1, 8, 32
MSG_FASTOPEN = 0x20000000


def install(*, shares_host: bool, network: bool, check_signals: bool, listens: bool) -> int | None:
    """Filter this process. Returns the listener for the calls that the broker must answer, if any."""
    machine = os.uname().machine
    if machine not in ARCHITECTURES:
        if shares_host:
            raise OSError(f"the Landlock sandbox does not support {machine}")
        return None
    column, audit_architecture = ARCHITECTURES[machine]
    program = [
        *_require(ARCHITECTURE, audit_architecture),
        _op(LOAD, NUMBER),
        _op(IF_AT_LEAST, X32_CALLS, 0, 1),
        _op(RETURN, DENY),
    ]
    for numbers in OUTLIVE_A_CASE.values():
        program += _on(numbers[column], [_op(RETURN, DENY)])
    if shares_host:
        program += _host_rules(column, network, listens)
    if check_signals:
        program += _signal_rules(column)
    code = ctypes.create_string_buffer(b"".join([*program, _op(RETURN, ALLOW)]))
    header = struct.pack("HP", len(program) + 1, ctypes.addressof(code))
    if _op(RETURN, NOTIFY) not in program:
        call("syscall", SECCOMP[column], SET_MODE_FILTER, 0, header)
        return None
    try:
        return call("syscall", SECCOMP[column], SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE_RECV, header)
    except OSError as error:
        raise OSError(
            "it needs seccomp's user notifications, which this kernel lacks or a container around it "
            f"already uses: {os.strerror(error.errno or 0)}"
        ) from None


def _host_rules(column: int, network: bool, listens: bool) -> list[bytes]:
    allow = [_op(RETURN, ALLOW)]
    program = _on(PRLIMIT[column], _require(_argument(0), 0) + allow)
    for table, action in ((REACH_THE_HOST, DENY), (IGNORED, PRETEND)):
        for numbers in table.values():
            program += _on(numbers[column], [_op(RETURN, action)])
    # Landlock's network rules see plain TCP only: not UDP, MPTCP, Fast Open or Unix sockets.
    stream = _require(_argument(1), socket.SOCK_STREAM, mask=0xF)
    connected = _require(_argument(1), socket.SOCK_STREAM, socket.SOCK_SEQPACKET, mask=0xF)
    program += _on(SOCKETPAIR[column], connected + allow)
    internet = _require(_argument(0), socket.AF_INET, socket.AF_INET6)
    if network:
        return program + _on(SOCKET[column], internet + allow)
    program += _on(SOCKET[column], internet + stream + _require(_argument(2), 0, socket.IPPROTO_TCP) + allow)
    program += [] if listens else _on(LISTEN[column], [_op(RETURN, DENY)])
    program += _on(CONNECT[column], [_op(RETURN, NOTIFY)])
    for numbers, flags in SENDS_WITH_FLAGS:
        program += _on(numbers[column], _require(_argument(flags), 0, mask=MSG_FASTOPEN) + allow)
    return program


def _signal_rules(column: int) -> list[bytes]:
    program = _on(PIDFD_SEND_SIGNAL[column], [_op(RETURN, DENY)])
    for numbers in SIGNALS.values():
        program += _on(numbers[column], [_op(RETURN, NOTIFY)])
    # A descriptor's owner, which may be any process, gets a signal when it is ready.
    for numbers, commands in ((FCNTL, (F_SETOWN, F_SETOWN_EX)), (IOCTL, (FIOSETOWN, SIOCSPGRP))):
        refusals = [step for command in commands for step in _on(command, [_op(RETURN, DENY)])]
        program += _on(numbers[column], [_op(LOAD, _argument(1)), *refusals, _op(RETURN, ALLOW)])
    return program


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _argument(index: int) -> int:
    return 16 + 8 * index


def _on(number: int | None, body: list[bytes]) -> list[bytes]:
    """`body` must end in a return, since it may overwrite the loaded call number."""
    return [] if number is None else [_op(IF_EQUAL, number, 0, len(body)), *body]


def _require(offset: int, *allowed: int, mask: int = 0xFFFFFFFF) -> list[bytes]:
    tests = [_op(IF_EQUAL, value, len(allowed) - index) for index, value in enumerate(allowed)]
    return [_op(LOAD, offset), _op(AND, mask), *tests, _op(RETURN, DENY)]
