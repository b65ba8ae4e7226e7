"""What happens on the node, and the tools for looking at it."""

import json
import queue
import re

IDLE = "while :; do sleep 0.1; done"
SERVE = "cd $NOMAD_TASK_DIR; exec python3 -m http.server --bind 127.0.0.1 $NOMAD_PORT_http"


def hook(name, script, when, sidecar=False):
    return f"""
      task "{name}" {{
        driver = "raw_exec"
        lifecycle {{
          hook    = "{when}"
          sidecar = {json.dumps(sidecar)}
        }}
        config {{
          command = "/bin/sh"
          args    = ["-c", {json.dumps(script)}]
        }}
      }}"""


def template(data, destination, extra=""):
    return f"""
      template {{
        data        = {json.dumps(data)}
        destination = "{destination}"
        splay       = "0s"
        {extra}
      }}"""


def service(name, check=""):
    return f"""
      network {{
        port "http" {{}}
      }}
      service {{
        name     = "{name}"
        provider = "nomad"
        port     = "http"
        tags     = ["web", "copy-${{NOMAD_ALLOC_INDEX}}"]
        {check}
      }}"""


def test_prestart_sidecar_and_poststop_order(op):
    trail = "$NOMAD_ALLOC_DIR/trail"
    show = f"while read line; do echo $line; done < {trail}"
    tasks = (
        hook("init", f"sleep 0.5; echo init >> {trail}", "prestart")
        + hook("proxy", "exec sleep 600", "prestart", sidecar=True)
        + hook("report", f"echo report >> {trail}; {show}", "poststop")
    )
    op.submit(f"echo main >> {trail}", kind="batch", group=tasks)
    (alloc,) = op.wait("complete")
    assert op.wait_log(alloc, "report", "report") == "init\nmain\nreport\n"
    states = alloc["TaskStates"]
    assert {(s["State"], s["Failed"]) for s in states.values()} == {("dead", False)}

    def at(task, kind):
        return next(e["Time"] for e in states[task]["Events"] if e["Type"] == kind)

    assert at("proxy", "Started") < at("main", "Started")
    assert at("main", "Terminated") < at("proxy", "Killed")
    assert "(prestart sidecar)" in op.cli("alloc", "status", alloc["ID"]).stdout


def test_template_renders_a_file_and_environment(op):
    conf = '{{ env "NOMAD_TASK_NAME" | toUpper }}{{ range loop 3 }}-{{ . }}{{ end }}\n'
    env = 'GREETING="hello {{ env "node.datacenter" }}"\n'
    task = template(conf, "local/app.conf", 'perms = "640"')
    task += template(env, "secrets/app.env", "env = true")
    op.submit("read c < local/app.conf; echo $c $GREETING", kind="batch", task=task)
    (alloc,) = op.wait("complete")
    assert op.wait_log(alloc, "\n") == "MAIN-0-1-2 hello dc1\n"
    stat = op.api.client.stat.stat_file(alloc["ID"], "main/local/app.conf")
    assert (stat["FileMode"], stat["Size"]) == ("-rw-r-----", 11)


def test_template_follows_a_variable_and_restarts_the_task(op):
    path = f"nomad/jobs/{op.id}"
    op.undo.callback(op.cli, "var", "purge", path)
    op.cli("var", "put", path, "colour=blue")
    data = f'{{{{ with nomadVar "{path}" }}}}COLOUR={{{{ .colour }}}}{{{{ end }}}}'
    fast = 'env = true\nwait {\n min = "100ms"\n max = "200ms"\n}'
    op.submit("echo $COLOUR; exec sleep 600", task=template(data, "local/env", fast))
    (alloc,) = op.wait("running")
    op.wait_log(alloc, "blue")
    op.cli("var", "put", "-force", path, "colour=green")
    assert op.wait_log(alloc, "green") == "blue\ngreen\n"
    assert [a["ID"] for a in op.allocs()] == [alloc["ID"]]


def test_template_discovers_a_service(op):
    backend = f"{op.id}-backend"
    op.submit(name=backend, count=2, group=service(backend))
    op.until(lambda: len(op.get(f"/v1/service/{backend}")) == 2, "two registrations")
    expected = {f"{s['Address']}:{s['Port']}" for s in op.get(f"/v1/service/{backend}")}
    data = f'{{{{ range nomadService "{backend}" }}}}'
    data += "{{ .Address }}:{{ .Port }} {{ end }}\n"
    script = "read peers < local/peers; echo $peers"
    op.submit(script, kind="batch", task=template(data, "local/peers"))
    assert set(op.wait_log(op.wait("complete")[0], "\n").split()) == expected


def test_service_registration_and_health_check(op):
    check = """
      check {
        name     = "ready"
        type     = "http"
        path     = "/ready"
        interval = "1s"
        timeout  = "1s"
      }"""
    op.submit(SERVE, memory=64, group=service(op.id, check))
    (alloc,) = op.wait("running")
    (entry,) = op.until(lambda: op.get(f"/v1/service/{op.id}", all="true"), "the registration")
    assert (entry["AllocID"], set(entry["Tags"])) == (alloc["ID"], {"web", "copy-0"})
    assert (entry["Passing"], op.get(f"/v1/service/{op.id}")) == (False, [])
    assert op.id not in op.cli("service", "list").stdout

    def result():
        found = op.get(f"/v1/client/allocation/{alloc['ID']}/checks").values()
        return [(c["Check"], c["Status"], c.get("StatusCode")) for c in found]

    op.until(lambda: result() == [("ready", "failure", 404)], "a failing check")
    fix = "echo yes > $NOMAD_TASK_DIR/ready"
    op.cli("alloc", "exec", "-i=false", alloc["ID"], "/bin/sh", "-c", fix)
    op.until(lambda: result() == [("ready", "success", 200)], "a passing check")
    assert "success" in op.cli("alloc", "checks", alloc["ID"]).stdout
    op.until(lambda: op.get(f"/v1/service/{op.id}"), "its discovery")
    assert op.id in op.cli("service", "list").stdout
    assert f"127.0.0.1:{entry['Port']}" in op.cli("service", "info", op.id).stdout
    assert op.page(entry["Address"], entry["Port"], "/ready") == "yes\n"

    op.api.job.deregister_job(op.id)
    op.until(lambda: op.get(f"/v1/service/{op.id}") == [], "the deregistration")


def test_variables_check_and_set(op):
    path = f"{op.id}/db"
    op.undo.callback(op.cli, "var", "purge", path)
    first = op.cli_json("var", "put", "-out=json", "-check-index=0", path, "user=ann")
    index = first["ModifyIndex"]
    op.cli("var", "put", "-check-index=0", path, "user=bob", rc=1)
    op.api.variable.create_variable(path, {"Items": {"user": "cat"}}, cas=index)

    stale = op.http("PUT", f"/v1/var/{path}", {"Items": {"user": "dan"}}, cas=index)
    assert (stale.status, stale.json()["Items"]) == (409, {"user": "cat"})
    op.cli("var", "purge", f"-check-index={index}", path, rc=1)
    assert op.cli("var", "get", "-item=user", path).stdout.strip() == "cat"
    (listed,) = op.cli_json("var", "list", "-out=json", op.id)
    assert (listed["Path"], listed["CreateIndex"]) == (path, first["CreateIndex"])
    assert "Items" not in op.api.variables.get_variables(prefix=op.id)[0]

    op.cli("var", "purge", f"-check-index={listed['ModifyIndex']}", path)
    op.cli("var", "get", path, rc=1)


def test_alloc_fs_lists_and_reads_but_hides_secrets(op):
    script = (
        "printf 'a\\nb\\nc\\n' > $NOMAD_ALLOC_DIR/data/out.txt;"
        " echo hush > $NOMAD_SECRETS_DIR/note; echo ready; exec sleep 600"
    )
    op.submit(script)
    (alloc,) = op.wait("running")
    op.wait_log(alloc, "ready")
    aid, out = alloc["ID"], "alloc/data/out.txt"
    assert {"alloc/", "main/"} <= set(op.cli("alloc", "fs", aid).stdout.split())
    assert op.cli("alloc", "fs", aid, out).stdout == "a\nb\nc\n"
    assert op.cli("alloc", "fs", "-tail", "-n", 1, aid, out).stdout == "c\n"
    assert "6 B" in op.cli("alloc", "fs", "-stat", aid, out).stdout
    assert op.api.client.read_at.read_file_offset(aid, 2, 1, out) == "b"
    logs = {f["Name"] for f in op.api.client.ls.list_files(aid, "alloc/logs")}
    assert {"main.stdout.0", "main.stderr.0"} <= logs
    op.cli("alloc", "fs", aid, "main/missing", rc=1)
    secret = op.cli("alloc", "fs", aid, "main/secrets/note", rc=None)
    assert "prohibited" in secret.stdout + secret.stderr
    assert "hush" not in secret.stdout


def test_alloc_signal_and_restart(op):
    op.submit(f"trap 'echo reload' HUP; trap 'exit 0' INT TERM; echo start; {IDLE}")
    (alloc,) = op.wait("running")
    op.wait_log(alloc, "start")
    op.cli("alloc", "signal", "-s", "SIGHUP", alloc["ID"], "main")
    op.wait_log(alloc, "start\nreload\n")
    op.cli("alloc", "restart", alloc["ID"])
    op.wait_log(alloc, "start\nreload\nstart\n")
    op.until(lambda: op.alloc(alloc)["TaskStates"]["main"]["Restarts"] == 1, "the count")
    events = [e["Type"] for e in op.alloc(alloc)["TaskStates"]["main"]["Events"]]
    assert events.index("Signaling") < events.index("Restart Signaled")
    assert [a["ID"] for a in op.allocs()] == [alloc["ID"]]


def test_alloc_exec_carries_streams_environment_and_exit_code(op):
    op.submit(task='env { ROLE = "db" }')
    (alloc,) = op.wait("running")
    script = "read word; echo $word $ROLE; echo oops >&2; exit 7"
    target = ("-t=false", "-task", "main", alloc["ID"])
    done = op.cli("alloc", "exec", *target, "/bin/sh", "-c", script, stdin="hi\n", rc=7)
    assert (done.stdout, done.stderr) == ("hi db\n", "oops\n")
    assert op.alloc(alloc)["ClientStatus"] == "running"


def test_namespaces_keep_equal_job_ids_apart(op):
    space = f"{op.id}-ns"
    path = op.jobfile("echo $NOMAD_NAMESPACE; exec sleep 600")
    op.cli("job", "run", "-detach", "-namespace", space, path, rc=1)
    op.cli("namespace", "apply", "-description", "team space", space)
    op.undo.callback(op.http, "DELETE", f"/v1/namespace/{space}")
    assert re.search(rf"{space}\s+team space", op.cli("namespace", "list").stdout)

    for name in (space, "default"):
        op.cli("job", "run", "-detach", "-namespace", name, path)
        op.wait_log(op.wait("running", namespace=name)[0], name)
    everywhere = op.api.jobs.get_jobs(prefix=op.id, namespace="*")
    assert sorted(j["Namespace"] for j in everywhere) == ["default", space]
    op.cli("namespace", "delete", space, rc=1)

    op.cli("job", "stop", "-detach", "-namespace", space, op.id)
    op.wait("complete", namespace=space)
    op.cli("job", "stop", "-detach", "-purge", "-namespace", space, op.id)
    op.cli("namespace", "delete", space)
    assert space not in {n["Name"] for n in op.api.namespaces.get_namespaces()}
    assert op.allocs("running")[0]["DesiredStatus"] == "run"


def test_event_stream_tells_one_jobs_story_in_order(op):
    topics = [f"{t}:{op.id}" for t in ("Job", "Evaluation", "Allocation")]
    start = int(op.http("GET", "/v1/nodes").headers["X-Nomad-Index"])
    reader, stop, frames = op.api.event.stream.get_stream(start, topics)
    reader.daemon = True
    reader.start()
    op.undo.callback(stop.set)
    op.submit("echo noise", kind="batch", name=f"{op.id}-other")
    op.submit("echo hi", kind="batch")
    op.wait("complete")
    events = []

    def finished():
        try:
            events.extend(frames.get(timeout=1)["Events"])
        except queue.Empty:
            return False
        allocs = [e["Payload"].get("Allocation", {}) for e in events]
        return any(a.get("ClientStatus") == "complete" for a in allocs)

    op.until(finished, "an event for the finished allocation")
    stop.set()
    assert [e["Index"] for e in events] == sorted(e["Index"] for e in events)
    kinds = [e["Type"] for e in events]
    assert kinds.index("JobRegistered") < kinds.index("PlanResult")
    assert {e["Topic"] for e in events} == {"Job", "Evaluation", "Allocation"}
    bodies = [e["Payload"][e["Topic"]] for e in events]
    assert {b.get("JobID", b["ID"]) for b in bodies} == {op.id}


def test_kill_timeout_gives_a_stubborn_task_its_grace_then_kills(op):
    task = 'kill_signal = "SIGTERM"\nkill_timeout = "6s"'  # longer than the default
    op.submit(f"trap 'echo not yet' TERM; echo up; {IDLE}", task=task)
    (alloc,) = op.wait("running")
    op.wait_log(alloc, "up")
    op.cli("job", "stop", "-detach", op.id)
    (alloc,) = op.wait("complete")
    op.wait_log(alloc, "not yet")
    at = {e["Type"]: e["Time"] for e in alloc["TaskStates"]["main"]["Events"]}
    assert at["Killed"] - at["Killing"] > 5.9e9
