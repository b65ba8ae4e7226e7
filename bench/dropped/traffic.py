"""Traefik in front of the service, and a steady stream of requests through it."""

import contextlib
import http.client
import os
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.cluster import LOOPBACK, free_ports

PAUSE_S = 0.03  # between an answer and the next request
TIMEOUT_S = 20


class Page(NamedTuple):
    version: str
    password: str
    process: str


@contextlib.contextmanager
def traffic(folder: Path, api_url: str) -> Iterator[list[Page | None]]:
    """Gives the answers so far. None is a failed request; none is retried."""
    (port,) = free_ports(1)
    command = [
        "traefik",
        "--global.checknewversion=false",
        "--global.sendanonymoususage=false",
        f"--entrypoints.web.address={LOOPBACK}:{port}",
        f"--providers.nomad.endpoint.address={api_url}",
        "--providers.nomad.watch=true",
    ]
    pages: list[Page | None] = []
    done = threading.Event()

    def visit() -> None:
        while not done.wait(PAUSE_S):
            pages.append(_fetch(port))

    visitor = threading.Thread(target=visit)
    with (folder / "traefik.log").open("wb") as log:
        env = {"PATH": os.environ["PATH"]}
        proxy = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=env)
    visitor.start()
    try:
        yield pages
    finally:
        done.set()
        proxy.kill()
        proxy.wait()
        visitor.join()


def _fetch(port: int) -> Page | None:
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=TIMEOUT_S)
    try:
        connection.request("GET", "/", headers={"Host": "shop"})
        reply = connection.getresponse()
        words = reply.read().decode().split()
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()
    return Page(*words) if reply.status == 200 and len(words) == len(Page._fields) else None
