"""The sandbox's first process: forks a watchdog for each fork server that the host asks for."""

from __future__ import annotations

import os
import signal
import socket
import sys

from . import packages, watchdog
from .preload import load_packages
from .wire import Channel


def main(control_descriptor: int) -> None:
    control = socket.socket(fileno=control_descriptor)
    settings = Channel(control).receive()
    assert settings is not None
    del os.environ["LD_BIND_NOW"]  # it was meant for this process, not for the programs that a case starts
    packages.begin(settings)
    if settings["packages_are_trusted"]:  # this process is not confined
        load_packages(settings)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control.sendall(b"!")

    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 1, 2)
        if not request:
            return
        channel, lifeline = (socket.socket(fileno=descriptor) for descriptor in descriptors)
        if os.fork() == 0:
            control.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            try:
                watchdog.guard(settings, channel, lifeline)
            except Exception:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(0)
        channel.close()
        lifeline.close()
