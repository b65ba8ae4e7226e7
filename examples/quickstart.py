"""Starts a development agent, runs the example web service on it, and says where it answers."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

import steppe

STARTED = "Steppe agent"


def relay(log: Iterable[str]) -> None:
    """The agent's warnings and errors, without the audit line that each write leaves."""
    for line in log:
        if "] audit " not in line:
            sys.stderr.write(line)


def main() -> int:
    command = [sys.executable, "-m", "steppe_cli", "agent", "-dev", "-log-level", "warn"]
    # In a session of its own, so that Ctrl-C reaches the agent once, from here.
    pipe = subprocess.PIPE
    agent = subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)
    relaying = threading.Thread(target=relay, args=(agent.stderr,), daemon=True)
    relaying.start()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if not agent.stdout.readline().startswith(STARTED):
            return agent.wait()  # it has said why, such as a busy port
        with steppe.Client("127.0.0.1:4647", namespace="default") as client:
            client.run(steppe.load_job(Path(__file__).with_name("web.nomad.hcl")))
            (allocation,) = client.wait("web", timeout=60)
        (port,) = allocation.grant.ports
        print(f"The web service answers at http://{port.host_ip}:{port.value}/")
        print("The cluster's pages are at http://127.0.0.1:4646/ui/")
        program = os.path.relpath(Path(sys.executable).with_name("steppe"))
        print(f"In another terminal, try: {program} job status web")
        print("Ctrl-C stops everything.", flush=True)
        return agent.wait()
    except KeyboardInterrupt:
        return 0
    except (steppe.SteppeError, TimeoutError) as error:
        print(error, file=sys.stderr)
        return 1
    finally:
        agent.send_signal(signal.SIGINT)
        agent.wait()
        relaying.join(timeout=5)


if __name__ == "__main__":
    sys.exit(main())
