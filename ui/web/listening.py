"""Opening a port, and answering requests on it."""

import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from lrmt import api


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise api.InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, each answer on a reused connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def answer_requests(
    app: FastAPI, listener: socket.socket, host: str, on_stop: Callable[[], None] = lambda: None
) -> None:
    """Prints the server's address, and runs it until it is interrupted.

    It then waits for the requests in progress, so `on_stop` is called first, to cut the long ones short.
    """

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            on_stop()
            await super().shutdown(sockets)

    host_in_url = f"[{host}]" if ":" in host else host
    print(f"Serving on http://{host_in_url}:{listener.getsockname()[1]}", flush=True)
    Server(uvicorn.Config(app, log_level="warning")).run([listener])
