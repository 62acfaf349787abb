"""A process that has imported one of our programs, and forks a run of it for each request.

    python -P fork_server.py PACKAGE DESCRIPTOR

A request is a message on that socket with three descriptors: a connection, and the program's
standard output and error. The client sends the command, folder and environment on the connection
as a line of JSON, and reads the process id and later the exit status. `preforked.py` is the client.
"""

import gc
import importlib
import json
import os
import pkgutil
import runpy
import socket
import sys
from contextlib import suppress

from meshpass._internal.children import dying_with_parent
from meshpass_agent.runtime.grpc_environment import prepare_for_grpc

_ALSO = {"meshpass_cli": ["meshpass_istiod"], "meshpass_istiod": ["uvloop"]}


def preload(name):
    package = importlib.import_module(name)
    for module in pkgutil.walk_packages(package.__path__, f"{name}."):
        if name.startswith("meshpass") and not module.name.endswith("__main__"):
            importlib.import_module(module.name)


def fork():
    """As os.fork, but the child does not outlive this process."""
    arrange = dying_with_parent()
    if (pid := os.fork()) == 0:
        arrange()
    return pid


def serve(requests):
    """Returns a request's descriptors, in a new process. Exits once the client has."""
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if fork() == 0:
            requests.close()
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)
        reap()
    reap()
    os._exit(0)


def reap():
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def supervise(connection, *outputs):
    """Returns the request, in a new process whose id and exit status this one reports."""
    with socket.socket(fileno=connection) as client, client.makefile("rb") as lines:
        request = json.loads(lines.readline())
        if (pid := fork()) == 0:
            return request
        try:
            for descriptor in outputs:
                os.close(descriptor)
            client.sendall(b"%8d" % pid)
            end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
            client.sendall(b"%8d" % (end.si_status * (1 if end.si_code == os.CLD_EXITED else -1)))
            client.recv(1)  # the id stays taken until the client knows not to signal it
            os.waitpid(pid, 0)
        finally:
            os._exit(0)


def main():
    package, requests = sys.argv[1], socket.socket(fileno=int(sys.argv[2]))
    gc.disable()
    if package == "meshpass_agent":
        prepare_for_grpc()
    for name in (package, *_ALSO.get(package, ())):
        preload(name)
    assert len(os.listdir("/proc/self/task")) == 1, "a fork would lose a thread"  # noqa: PTH208
    gc.freeze()
    gc.enable()

    connection, *outputs = serve(requests)
    request = supervise(connection, *outputs)
    os.setsid()
    for number, descriptor in enumerate(outputs, 1):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["folder"])
    os.environ.update(request["variables"])
    sys.argv = request["command"]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
