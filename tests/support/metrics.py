"""Reading an agent's metrics as Prometheus does."""

import subprocess
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import DIRECT


def scrape(agent, token=""):
    request = urllib.request.Request(f"{agent.http}/v1/metrics", headers={"X-Nomad-Token": token})
    with DIRECT.open(request, timeout=30) as reply:
        return reply.read().decode()


def samples(text):
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def values(text, name, **labels):
    """Of the series of `steppe_NAME` that have these labels."""
    named = (each for each in samples(text) if each.name == f"steppe_{name}")
    return [each.value for each in named if labels.items() <= each.labels.items()]


def promtool(*args, stdin=""):
    command = ["promtool", *map(str, args)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
