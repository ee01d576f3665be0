"""A process that imports numba once, and forks a worker on request. It exits with its parent.

Unlike multiprocessing's fork server it never reruns the caller's script.
A request is an integer: 0 with a new worker's descriptors, or the pid of a killed worker to reap.
"""

import faulthandler
import gc
import os
import socket
import sys
from contextlib import suppress

lazy from numba.core import registry

from matchmark._util.child_processes import detach_process
lazy from matchmark.execution.local import worker

MAX_MESSAGE_BYTES = 32


def main(control_descriptor: int) -> None:
    gc.disable()  # imported objects are long-lived, and scanning them costs 0.1 s
    serve_requests = worker.serve_requests  # resolves the lazy import
    with suppress(ImportError, AttributeError):  # only a warm-up, through numba's private interface
        registry.cpu_target.target_context.refresh()
    faulthandler.enable()
    gc.freeze()
    gc.enable()
    detach_process()
    with socket.socket(fileno=control_descriptor) as control, suppress(ConnectionError):
        while (request := socket.recv_fds(control, MAX_MESSAGE_BYTES, 2))[0]:
            if pid := int(request[0]):
                reply = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            else:
                pipe_fd, liveness_fd = request[1]
                if not (reply := os.fork()):
                    control.close()
                    serve_requests(pipe_fd, liveness_fd)
                os.close(pipe_fd)
                os.close(liveness_fd)
            control.sendall(b"%d" % reply)


if __name__ == "__main__":
    main(int(sys.argv[1]))
