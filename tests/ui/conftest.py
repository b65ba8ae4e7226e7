"""One browser and one agent for all the UI's tests, and a fresh tab for each."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.cluster import Cluster
from tests.ui.driving import PATIENCE_MS

# Nothing but the agent is reachable: no proxy, and no name resolves.
_LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("ui")) as started:
        # Most of these nodes have no agent to send heartbeats.
        started.start_dev('server { min_heartbeat_ttl = "2h" }')
        yield started


# Playwright keeps an event loop running in this thread, so it must end before any async test.
@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = [*_LOOPBACK_ONLY, "--disable-gpu"]
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(browser, cluster):
    """Fails its test on a script's error, a breach of the policy or a request to elsewhere."""
    context = browser.new_context(base_url=cluster.servers[0].http)
    context.set_default_timeout(PATIENCE_MS)
    faults = []

    def note_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def note_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            faults.append(request.url)

    context.on("console", note_message)
    context.on("request", note_request)
    context.on("weberror", lambda error: faults.append(error.error.stack))
    yield context.new_page()
    context.close()
    assert not faults
