"""The UI in Chromium, against a real agent. One module, so that the tests share both."""

import json
import re
import subprocess
from urllib.parse import quote

from playwright.sync_api import expect

from steppe_model.api import acl, jobs, namespaces, quotas, variables
from steppe_model.spec.job import Periodic, ReschedulePolicy, UpdatePolicy
from steppe_model.spec.task import Constraint, RestartPolicy
from steppe_model.state.cluster import Namespace, Variable
from steppe_model.state.quota import Quota, QuotaResources
from tests.support.cluster import Agent, Cluster, clean_environment, fetch
from tests.support.needs import needs_program
from tests.support.quotas import AT_LEVEL_2
from tests.support.records import make_group, make_task
from tests.support.waiting import until
from tests.ui.driving import (
    add_node,
    button,
    card,
    client_token,
    confirm,
    rows,
    status,
    stored_job,
    stored_node,
    submit,
    tab_to,
)

MARKUP = "<img src=x onerror=alert(1)>"
JOB_FILE = """
variable "word" {}
job "typed" {
  group "app" {
    count = %d
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo ${var.word}; exec sleep 600"]
      }
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
"""


def test_a_job_is_planned_run_edited_and_stopped(page, cluster):
    page.goto("/ui/jobs/run")
    button(page, "Example").click()
    button(page, "Plan").click()
    expect(card(page, "Plan")).to_contain_text("hello: 1 to place")
    page.get_by_label("Job file").fill('job "typed" {\n  colour = }')
    button(page, "Plan").click()
    expect(page.get_by_role("alert")).to_contain_text("input.hcl:2")

    page.get_by_label("Job file").fill(JOB_FILE % 1)
    page.get_by_label("Variables").fill('word = "hello"')
    button(page, "Plan").click()
    expect(card(page, "Plan")).to_contain_text("app: 1 to place")
    assert not cluster.allocs("typed")
    button(page, "Run").click()
    expect(page).to_have_url(re.compile("/ui/jobs/typed@default$"))
    expect(rows(page, "Allocations")).to_contain_text(["running"])

    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("Variables")).to_have_value('word = "hello"')
    page.get_by_label("Job file").fill(JOB_FILE % 2)
    button(page, "Plan").click()
    expect(card(page, "Plan")).to_contain_text('Count: "1" → "2"')
    button(page, "Run").click()
    expect(rows(page, "Allocations")).to_contain_text(["running", "running"])

    page.get_by_role("link", name="Versions").click()
    expect(card(page, "Version 1")).to_contain_text('Count: "1" → "2"')
    confirm(page, "Revert")
    assert stored_job(cluster, "typed").job.groups[0].count == 1
    page.get_by_role("link", name="Definition").click()
    expect(card(page, "As stored")).to_contain_text("echo hello")
    button(page, "Stop").press("Enter")
    expect(button(page, "Cancel")).to_be_focused()  # so that a second Enter changes nothing
    page.keyboard.press("Enter")
    confirm(page, "Stop")
    expect(status(page)).to_have_text("stopped")
    confirm(page, "Purge")
    expect(page.locator("h1")).to_have_text("Jobs")
    expect(page.get_by_role("link", name="typed")).to_have_count(0)


def test_only_what_was_planned_is_run(page, cluster):
    submit(cluster, "raced", "nowhere", count=0)
    page.goto("/ui/jobs/raced@default/edit")
    text = page.get_by_label("Job file")
    expect(text).to_have_value(re.compile('"ID": "raced"'))  # it has no job file, so JSON
    button(page, "Plan").click()
    expect(card(page, "Plan")).to_contain_text("the same as the stored one")
    text.press("End")
    text.press("Space")
    expect(button(page, "Run")).to_have_count(0)

    button(page, "Plan").click()
    button(page, "Run").wait_for()
    submit(cluster, "raced", "nowhere", count=0, priority=70)
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("modify index")
    assert stored_job(cluster, "raced").job.priority == 70


def test_a_waiting_job_is_explained_until_it_is_placed(page, cluster):
    node_id = add_node(cluster, "small", "cramped", memory_mb=1000)
    add_node(cluster, "odd", "cramped", attributes={"kernel.name": "plan9"})
    linux = (Constraint("${attr.kernel.name}", "=", "linux"),)
    submit(cluster, "hungry", "cramped", task=make_task(memory_mb=1212), constraints=linux)
    for path in ("/ui/", "/ui/jobs"):
        page.goto(path)
        expect(card(page, "Why jobs are waiting")).to_contain_text("212")

    card(page, "Why jobs are waiting").get_by_role("link", name="hungry").click()
    why = card(page, "Why it is waiting")
    (group,) = json.loads(fetch(f"{cluster.servers[0].http}/v1/job/hungry/explain"))["Groups"]
    expect(status(page)).to_have_text("waiting")
    expect(why).to_contain_text("plan9")
    expect(why.locator(".suggestion")).to_contain_text(group["Suggestion"])
    expect(why.get_by_role("link", name="small")).to_have_attribute(
        "href", f"/ui/clients/{node_id}"
    )
    add_node(cluster, "roomy", "cramped")
    expect(rows(page, "Allocations")).to_contain_text(["roomy"])
    expect(why).to_have_count(0)

    submit(cluster, "homeless", "nowhere", type="system")
    page.goto("/ui/jobs/homeless@default/clients")  # a tab that only Nomad has
    expect(card(page, "Why it is unplaced")).to_contain_text("app suits no node")


def test_a_wait_for_a_quota_is_shown_in_a_plan_and_with_its_place_in_the_queue(page, cluster):
    add_node(cluster, "ample", "metered", attributes=AT_LEVEL_2)
    quota = Quota("tight", resources=QuotaResources(memory_mb=50))
    cluster.api.call(quotas.PUT, quotas.PutQuotaRequest(quota))
    namespace = Namespace("metered", quota="tight")
    cluster.api.call(namespaces.PUT, namespaces.PutNamespaceRequest(namespace))
    for name in ("first", "second"):
        submit(cluster, name, "metered", type="batch", namespace="metered")
    words = "memory exhausted (64 needed > 50 limit)"

    page.goto("/ui/jobs/second@metered")
    why = card(page, "Why it is waiting")
    expect(why.get_by_role("listitem")).to_have_text([f'1 nodequota "tight": {words}'])
    expect(why).to_contain_text(re.compile(r"Queued at position \d+\. .* Estimated start: unknown"))

    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("Job file")).to_have_value(re.compile('"ID": "second"'))
    button(page, "Plan").click()
    expect(page.locator(".why li")).to_have_text([f"1 nodequota: {words}"])
    for name in ("first", "second"):
        cluster.api.call(jobs.STOP, jobs.StopJobRequest(name, namespace="metered", purge=True))


def test_a_finished_job_says_how_it_ended(page, cluster):
    page.goto("/ui/jobs?q=ending-")
    submit(cluster, "ending-a", type="batch", script="true")
    task = make_task(cpu=20, script="echo why >&2; exit 7", restart=RestartPolicy(attempts=0))
    failing = make_group(task=task, reschedule=ReschedulePolicy(unlimited=False))
    submit(cluster, "ending-b", type="batch", group=failing)
    submit(cluster, "ending-c", task=task)
    badges = rows(page, "All jobs").locator(".badge")
    expect(badges).to_have_text(["succeeded", "failed", "retrying"])
    page.get_by_role("link", name="Why is ending-b failed?").click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"task main.*\b7\b", re.S))
    page.get_by_role("alert").get_by_role("link").click()
    expect(page.get_by_label("Log output")).to_have_text("why")


def test_a_replacement_that_failed_is_made_good_by_the_next(page, cluster, tmp_path):
    def release(script):
        update = UpdatePolicy(start_first=True)
        task = make_task(cpu=20, memory_mb=32, script=script, restart=RestartPolicy(attempts=0))
        never = ReschedulePolicy(unlimited=False)
        submit(cluster, "second-try", group=make_group(task=task, update=update, reschedule=never))

    mended = tmp_path / "mended"
    release("exec sleep 600")
    cluster.wait("second-try", "running")
    release(f"[ -e {mended} ] && exec sleep 600")
    page.goto("/ui/jobs?q=second-try")
    rows(page, "All jobs").get_by_role("link", name="second-try", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("failed in task main")
    mended.touch()
    cluster.api.call(jobs.EVALUATE, jobs.EvaluateJobRequest("second-try", force_reschedule=True))
    expect(rows(page, "Allocations")).to_have_count(3)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_logs_are_followed_and_shown_as_text(page, cluster, tmp_path):
    gate = tmp_path / "gate"
    script = f"""printf '\\033[31m%s\\033[0m naïve\\n' '{MARKUP}'; echo oops >&2
        until [ -e {gate} ]; do sleep 0.1; done; seq 200000; echo the-end; exec sleep 600"""
    submit(cluster, "talker", script=script)
    (alloc,) = cluster.wait("talker", "running")
    page.goto(f"/ui/allocations/{alloc.id}")
    log = page.get_by_label("Log output")
    expect(log).to_have_text(f"{MARKUP} naïve")
    expect(card(page, "Why this node")).to_contain_text(re.compile("dev: .* scored highest"))
    button(page, "stderr").click()
    expect(log).to_have_text("oops")
    button(page, "stdout").click()
    expect(log).to_contain_text("naïve")

    gate.touch()
    expect(log).to_contain_text("200000 the-end")
    assert log.evaluate("pane => pane.textContent.length") == 256 * 1024
    assert log.evaluate("pane => pane.scrollHeight - pane.scrollTop - pane.clientHeight") < 24
    confirm(page, "Restart")
    expect(card(page, "Recent events")).to_contain_text("Restart")
    confirm(page, "Stop")
    expect(status(page)).to_have_text("complete")


def test_names_are_text_and_survive_their_links(page, cluster):
    job_id = "<b>a/summary?x=1#@&%2F</b>"
    add_node(cluster, MARKUP, "markup", meta={MARKUP: MARKUP})
    submit(cluster, job_id, "markup", group=make_group("<i>group"))
    page.goto("/ui/jobs?q=summary")
    rows(page, "All jobs").get_by_role("link").click()
    page.reload()
    expect(page.locator("h1")).to_have_text(job_id)
    expect(card(page, "Groups")).to_contain_text("<i>group")
    rows(page, "Allocations").get_by_role("link", name=MARKUP).click()
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(rows(page, "Meta").locator("td")).to_have_text([MARKUP, MARKUP])
    expect(rows(page, "Allocations")).to_contain_text([job_id])
    expect(page.locator("main :is(img, b, i)")).to_have_count(0)


def test_a_deployment_is_promoted_or_failed(page, cluster):
    def release(script):
        update = UpdatePolicy(canary=1, health_check="task_states", min_healthy_time=1)
        task = make_task(cpu=20, memory_mb=32, script=script)
        submit(cluster, "rolling", group=make_group(task=task, update=update))

    page.goto("/ui/deployments?q=rolling")
    release("exec sleep 600")
    expect(rows(page, "All deployments").locator(".badge")).to_have_text(["successful"])
    release("exec sleep 601")
    expect(rows(page, "All deployments").locator(".badge")).to_have_text(
        ["deploying", "successful"]
    )
    rows(page, "All deployments").get_by_role("link").first.click()
    expect(card(page, "Deployment")).to_contain_text("1 healthy")
    expect(card(page, "Deployment").locator("time")).to_have_count(0)  # no deadline applies
    confirm(page, "Promote")
    expect(card(page, "Deployment").locator(".badge")).to_have_text("successful")
    cluster.wait("rolling", "complete")

    release("exec sleep 602")
    page.get_by_role("link", name="rolling").click()
    confirm(page, "Fail")
    expect(card(page, "Deployment").locator(".badge")).to_have_text("failed")


def test_a_periodic_job_is_found_and_launched_in_its_namespace(page, cluster):
    cluster.api.call(namespaces.PUT, namespaces.PutNamespaceRequest(Namespace("ops")))
    yearly = Periodic(crons=("0 0 29 2 *",))
    submit(cluster, "report", script="true", type="batch", namespace="ops", periodic=yearly)
    page.goto("/ui/jobs/report")
    expect(page).to_have_url(re.compile("/ui/jobs/report@ops$"))
    expect(status(page)).to_have_text("scheduled")
    confirm(page, "Launch now")
    rows(page, "Launched jobs").get_by_role("link").click()
    expect(status(page)).to_have_text("succeeded")


def test_the_map_shows_use_and_a_node_is_drained_by_keyboard(page, cluster):
    page.goto("/ui/?q=coast")
    add_node(cluster, "west-1", "west-coast")
    add_node(cluster, "east-1", "east-coast", cpu=50)
    node_id = add_node(cluster, "east-2", "east-coast")
    submit(cluster, "mapped", "east-coast", count=2, task=make_task(cpu=1000, memory_mb=1000))
    east = page.get_by_role("group", name="east-coast").get_by_role("link")
    expect(east.last).to_have_accessible_name("east-2, ready, CPU 50%, memory 25%, 2 allocations")
    expect(card(page, "Map").get_by_role("group")).to_have_count(2)

    tab_to(page, east.first)
    page.keyboard.press("ArrowRight")
    add_node(cluster, "east-0", "east-coast", cpu=50)  # an update must not move the focus
    expect(east).to_have_count(3)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("east-2")
    tab_to(page, button(page, "Drain"))
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert stored_node(cluster, node_id).eligible

    page.keyboard.press("Enter")
    page.get_by_label("Deadline").select_option("Now")
    tab_to(page, button(page.get_by_role("dialog"), "Drain"))
    page.keyboard.press("Enter")
    expect(card(page, "Allocated")).to_contain_text("0 MHz of 4 GHz")
    expect(status(page)).to_have_text("draining")  # no agent confirms that the tasks ended
    confirm(page, "Stop draining")
    expect(card(page, "Allocated")).to_contain_text("2 GHz of 4 GHz")
    confirm(page, "Mark ineligible")
    expect(status(page)).to_have_text("ineligible")


def test_leaving_a_page_frees_its_connections(page, cluster):
    add_node(cluster, "visited", "visits")
    submit(cluster, "visited", "visits")
    page.goto("/ui/jobs/visited")  # blocks on four queries, of the six a browser allows
    for _ in range(3):
        with page.expect_request(re.compile(r"/allocations\?.*index=")):
            page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="Servers").click()
    expect(rows(page, "All servers")).to_contain_text(["leader"])
    page.go_back()
    expect(page.locator("h1")).to_have_text("visited")


def test_a_window_without_the_focus_stays_live_and_holds_no_connection(page, cluster):
    page.add_init_script("document.hasFocus = () => false")  # a driven window always has it
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto("/ui/clients?q=aside")
    expect(card(page, "All nodes")).to_contain_text("No nodes match")
    add_node(cluster, "aside", "aside")
    expect(rows(page, "All nodes")).to_contain_text(["aside"])
    assert not [address for address in addresses if "index=" in address]


def test_a_page_says_when_it_is_out_of_date_and_recovers(page, cluster):
    page.goto("/ui/servers")
    expect(rows(page, "All servers")).to_have_count(1)
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    expect(rows(page, "All servers")).to_have_count(1)
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_have_count(0)

    page.goto("/ui/jobs/later@default")
    expect(page.locator("h1")).to_have_text("Not found")
    submit(cluster, "later", count=0)
    expect(page.locator("h1")).to_have_text("later")
    page.goto("/ui/jobs/%E0%A4")
    expect(page.locator("h1")).to_have_text("No such page")


def test_the_theme_follows_the_system_until_one_is_chosen(page):
    def dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour))) < 64

    page.goto("/")
    assert not dark()
    page.emulate_media(color_scheme="dark")
    assert dark()
    button(page, "Theme: system").click()
    page.reload()
    button(page, "Theme: light").wait_for()
    assert not dark()


@needs_program("nomad")
def test_the_links_that_the_stock_cli_prints_lead_to_their_subjects(page, cluster):
    node_id = add_node(cluster, "linked-node", "linked")
    (eval_id,) = submit(cluster, "linked", "linked").eval_ids
    (alloc,) = cluster.wait("linked", "pending")
    secret = Variable("default", "linked/db", {"password": "hunter2"})
    cluster.api.call(variables.WRITE, variables.WriteVariableRequest(secret, "put"))
    subjects = {
        "job status": "All jobs",
        "job status linked": "linked-node",
        f"alloc status {alloc.id}": alloc.id,
        "node status": "All nodes",
        f"node status {node_id}": node_id,
        "server members": "All servers",
        "eval list": "All evaluations",
        f"eval status {eval_id}": eval_id,
        f"deployment status {alloc.deployment_id}": alloc.deployment_id[:8],
        "var list -out=table": "linked/db",
        "var list -out=table linked": "linked/db",
        "var get -out=table linked/db": "password",
    }
    environment = clean_environment(NOMAD_ADDR=cluster.servers[0].http, CHECKPOINT_DISABLE="1")
    page.goto("/ui/nothing")
    # As loading each address would do, but quicker.
    show = "to => { history.pushState(null, '', to); dispatchEvent(new Event('popstate')) }"
    for command, subject in subjects.items():
        done = subprocess.run(
            ["nomad", *command.split()], env=environment, capture_output=True, text=True, timeout=90
        )
        link = re.search(r"http://\S+/ui\S*", done.stdout + done.stderr)
        assert link, (command, done.stdout, done.stderr)
        page.evaluate(show, link[0])
        expect(page.locator("main")).to_contain_text(subject)
    expect(page.locator("main")).not_to_contain_text("hunter2")
    button(page, "Reveal").click()
    expect(page.locator("main")).to_contain_text("hunter2")


def test_a_token_signs_in_and_stays_out_of_addresses(page, tmp_path):
    with Cluster(tmp_path) as guarded:
        agent = Agent("guarded", tmp_path).configure("acl { enabled = true }", dev=True)
        guarded.servers.append(agent.start())
        until(lambda: fetch(f"{agent.http}/v1/status/leader"), "a leader")
        secret = guarded.api.call(acl.BOOTSTRAP, acl.BootstrapRequest()).secret
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(f"{agent.http}/ui/jobs")
        field = page.get_by_label("Secret ID")
        field.fill("00000000-0000-4000-8000-000000000000")
        field.press("Enter")
        expect(page.get_by_role("alert")).to_be_visible()
        assert page.evaluate("sessionStorage.length") == 0

        field.fill(secret)
        field.press("Enter")
        expect(card(page, "All jobs")).to_contain_text("No jobs yet")
        page.goto(f"{agent.http}/ui/settings/tokens")
        expect(card(page, "Token")).to_contain_text("management")
        assert secret not in page.content() + page.evaluate("JSON.stringify(localStorage)")
        assert not [address for address in addresses if quote(secret) in address]
        button(page, "Sign out").click()
        page.get_by_role("link", name="Jobs").click()
        expect(page.locator("h1")).to_have_text("Sign in")

        page.get_by_role("link", name="Cluster").click()
        field.fill(client_token(agent, secret, 'namespace "default" { policy = "read" }'))
        field.press("Enter")
        expect(card(page, "Map")).to_contain_text("needs a token that may read nodes")
        expect(page.locator(".figure")).to_contain_text(["Jobs", "Allocations"])


def test_ten_thousand_allocations_stay_usable(page, cluster):
    for number in range(100):
        add_node(cluster, f"bulk-{number}", "bulk")
    submit(
        cluster, "bulk", "bulk", type="batch", count=10_000, task=make_task(cpu=30, memory_mb=10)
    )
    page.goto("/ui/allocations?q=bulk")
    listed = rows(page, "All allocations")
    expect(page.locator(".tally")).to_contain_text(re.compile("^10,000"))
    expect(listed).to_have_count(50)
    button(page, "Name").click()
    button(page, "Next").click()
    expect(listed.first).to_contain_text("app[50]")
    expect(page.locator(".pager")).to_contain_text("Page 2 of 200")
    page.keyboard.press("/")
    page.keyboard.press("End")
    page.keyboard.type(" [9876]")
    expect(listed).to_contain_text(["app[9876]"])
    expect(listed).to_have_count(1)
    page.get_by_role("link", name="Cluster").click()
    expect(page.get_by_role("group", name="bulk")).to_contain_text("100 nodes · CPU 75%")
    assert page.locator("main *").count() < 2000
