"""The rest of the stock CLI, against a follower of three servers. Nothing may panic or hang."""

import json

import pytest

from tests.compat.conftest import Operator
from tests.compat.tables import expect
from tests.support.cluster import Cluster

GROUP = """
  update {
    min_healthy_time = "100ms"
    canary           = 1
  }
  scaling {
    min = 0
    max = 5
  }
  network {
    port "http" {}
  }
  service {
    name     = "shop"
    provider = "nomad"
    port     = "http"
    tags     = ["front"]
  }"""
SCRIPT = "echo hello; echo oops >&2; exec sleep 600"


@pytest.fixture(scope="module")
def cluster(stock_cli, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("three")) as cluster:
        cluster.start_servers(3, ttl="10s", grace="30s")
        cluster.start_node("worker")
        yield cluster


@pytest.fixture
def addr(cluster):
    leader = cluster.leader()
    return next(server.http for server in cluster.servers if server is not leader)


def run_service(op):
    path = op.submit(SCRIPT, group=GROUP)
    deployment = op.deployment(0)
    (alloc,) = op.wait("running")
    op.wait_log(alloc, "hello")
    return {
        "file": path,
        "alloc": alloc["ID"],
        "node": alloc["NodeID"],
        "eval": alloc["EvalID"],
        "deployment": deployment["ID"],
    }


def test_commands_that_read(op):
    table = """
        status -> 0 {job}
        status {job} -> 0 Latest Deployment
        status {alloc} -> 0 Recent Events
        job status -verbose -evals -all-allocs {job} -> 0 job-register
        job status -short {job} -> 0 running
        job status -json {job} -> 0 "LatestDeployment"
        job status -namespace=* -> 0 {job}
        job allocs -verbose -all {job} -> 0 {alloc}
        job allocs -json {job} -> 0 {alloc}
        job deployments -latest {job} -> 0 successful
        job deployments -all -json {job} -> 0 {deployment}
        job history -full {job} -> 0 raw_exec
        job history -version 0 -json {job} -> 0 "Stable": true
        job history -p -diff-version 0 {job} -> 0 Version
        job inspect -version 0 {job} -> 0 TaskGroups
        job inspect -hcl -with-vars {job} -> 0 raw_exec
        job plan -diff=false {file} -> 0 successfully allocated
        job plan -verbose {file} -> 0 1 ignore
        job scaling-events -verbose {job} -> 0
        scaling policy list -> 0 horizontal
        job validate {file} -> 0 successful
        job action -job {job} -group app -task main none -> 1
        alloc status -verbose -stats {alloc} -> 0 Placement Metrics
        alloc status -short {alloc} -> 0 running
        alloc status -json -> 0 {alloc}
        alloc checks -json {alloc} -> 0
        alloc logs -tail -n 1 -stderr {alloc} -> 0 ^oops
        alloc logs -stdout -tail -c 3 {alloc} -> 0 ^lo
        alloc logs -task nobody {alloc} -> 1 nobody
        alloc fs -verbose -H -job {job} alloc/logs -> 0 main.stdout.0
        alloc exec -i=false -job {job} /bin/echo here -> 0 ^here
        alloc exec -i=false {alloc} /no/such/program -> 1 /no/such/program
        alloc status ffffffff -> 1 No allocation
        node status -allocs -os -verbose -> 0 worker
        node status -per-page 1 -filter 'Name == "worker"' -quiet -> 0 {node}
        node status -verbose -stats {node} -> 0 kernel.name
        node status -short {node} -> 0 ready
        node status -json {node} -> 0 NodeResources
        node status -self -> 1
        node meta read -node-id {node} -> 0 All Meta
        node config -servers -> 0 127.0.0.1
        node pool list -> 0 default
        node pool info default -> 0 default
        node pool nodes default -> 0 worker
        node pool jobs default -> 0 {job}
        eval list -per-page 1 -> 0 complete
        eval list -verbose -job {job} -status complete -> 0 {eval}
        eval list -json -filter 'TriggeredBy == "job-register"' -> 0 {eval}
        eval status -verbose {eval} -> 0 job-register
        eval status -monitor {eval} -> 0 finished with status "complete"
        deployment list -verbose -> 0 {deployment}
        deployment list -json -filter 'Status == "successful"' -> 0 {deployment}
        deployment status -monitor {deployment} -> 0 successful
        deployment status -json {deployment} -> 0 HealthyAllocs
        service list -namespace=* -> 0 shop +default +.front
        service info -verbose -per-page 1 shop -> 0 {alloc}
        service info -json -filter '"front" in Tags' shop -> 0 {alloc}
        namespace list -json -> 0 default
        namespace status default -> 0 default
        namespace inspect default -> 0 default
        server members -> 0 (?s)(alive.*){{3}}
        server members -verbose -> 0 true
        server members -json -> 0 server2.global
        agent-info -> 0 Follower
        operator raft list-peers -stale -> 0 (?s)(?=.*leader)(?=.*follower)
        operator autopilot health -> 0 Healthy: true
        operator scheduler get-config -> 0 binpack
        operator api -X GET /v1/status/peers -> 0 127.0.0.1"""
    expect(op, table, **run_service(op))


def test_commands_that_steppe_lacks_say_so(op):
    table = """
        alloc pause -state pause {alloc} main -> 1 501
        deployment unblock {deployment} -> 1 501
        service delete shop some-id -> 1 501
        server join 127.0.0.1:1 -> 1 501
        node identity get {node} -> 1 501
        node intro create -> 1 501
        operator autopilot get-config -> 1 501
        volume status -type csi -> 1 501
        acl auth-method list -> 1 501
        operator root keyring list -> 1 501
        operator gossip keyring list -> 1 501
        eval delete -yes {eval} -> 1 paused|501"""
    expect(op, table, **run_service(op))


def test_commands_that_change_a_job(op):
    names = run_service(op)
    table = """
        job restart -yes -on-error fail {job} -> 0 restarted successfully
        job restart -yes -reschedule {job} -> 0 restarted successfully
        job eval -force-reschedule {job} -> 0 complete
        job scale {job} app 2 -> 0 successful
        job scaling-events -verbose {job} -> 0 Nomad CLI
        job run -preserve-counts -eval-priority 60 {file} -> 0 complete
        job stop -yes -no-shutdown-delay {job} -> 0 complete
        job start {job} -> 0 complete"""
    expect(op, table, **names)
    first, _ = op.wait("running", 2)
    expect(op, "alloc restart -all-tasks {alloc} -> 0", alloc=first["ID"])
    expect(op, "alloc stop -no-shutdown-delay {alloc} -> 0 complete", alloc=first["ID"])
    op.until(lambda: op.alloc(first)["NextAllocation"], "a replacement")


def test_commands_that_steer_a_deployment(op):
    run_service(op)

    def canary(version):
        op.submit(f"echo v{version}; exec sleep 600", group=GROUP)

        def healthy():
            found = op.deployment(version, "running")
            return found["TaskGroups"]["app"]["HealthyAllocs"] and found["ID"]

        return op.until(healthy, "a healthy canary")

    table = """
        deployment pause {id} -> 0 paused
        deployment status {id} -> 0 Status += paused
        deployment resume -detach {id} -> 0 resumed
        deployment promote -group nobody {id} -> 1 nobody
        deployment fail -detach {id} -> 0 failed
        deployment fail {id} -> 1 409"""
    expect(op, table, id=canary(1))
    canary(2)
    expect(op, "job promote -group app {job} -> 0 successful")


def test_commands_that_change_a_node(op):
    table = """
        node meta apply -node-id {node} rack=r9 -> 0
        node meta read -node-id {node} -> 0 rack += r9
        node meta apply -node-id {node} -unset rack -> 0
        node drain -enable -yes -force -keep-ineligible {node} -> 0 complete
        node drain -enable -yes -detach -no-deadline -ignore-system {node} -> 0 drain strategy set
        node drain -monitor {node} -> 0
        node drain -disable -yes {node} -> 0 drain strategy unset
        node eligibility -enable {node} -> 0 eligible for scheduling"""
    expect(op, table, **run_service(op))
    op.wait("running")


def test_commands_for_variables_scopes_and_the_cluster(op, cluster):
    pool = op.write('node_pool "edge" {\n description = "far"\n meta { a = "b" }\n}', ".hcl")
    space = op.write('name = "team"\ndescription = "ours"\nmeta { a = "b" }', ".hcl")
    limited = op.write('name = "x"\ncapabilities { enabled_task_drivers = ["exec"] }', ".hcl")
    table = """
        namespace apply {space} -> 0 applied
        namespace status team -> 0 a += b
        namespace apply -description theirs team -> 0 applied
        namespace apply {limited} -> 0 applied
        namespace status -json x -> 0 (?s)"EnabledTaskDrivers": ..\\s*"exec"
        namespace delete x -> 0 deleted
        var put -namespace team -out=table a/one k=1 -> 0 k += 1
        var put -namespace team -out=hcl a/two k=2 -> 0 a/two
        var list -namespace=* -per-page 1 -out=table -> 0 (?s)a/one.*Next page token
        var list -namespace team -filter 'Path contains "two"' -out=terse -> 0 ^a/two
        var get -namespace team -out=go-template -template '{{{{.Items.k}}}}' a/two -> 0 ^2
        var lock -ttl 10s -delay 1s lock/it 'echo holding' -> 0 holding
        var purge lock/it -> 0
        var purge -namespace team a/one -> 0
        var purge -namespace team a/two -> 0
        namespace delete team -> 0 deleted
        namespace delete default -> 1 default
        node pool apply {pool} -> 0 applied
        node pool info -json edge -> 0 far
        node pool delete edge -> 0 deleted
        operator scheduler set-config -scheduler-algorithm spread -> 0 updated
        operator scheduler get-config -json -> 0 spread
        operator snapshot save state.snap -> 0 state.snap
        operator snapshot restore state.snap -> 0 Restored
        operator raft remove-peer -peer-id nobody -> 1 nobody
        server force-leave nobody.global -> 1 nobody
        system gc -> 0
        system reconcile summaries -> 0"""
    expect(op, table, pool=pool, space=space, limited=limited)
    peers = op.get("/v1/operator/raft/configuration")["Servers"]
    heir = next(peer for peer in peers if not peer["Leader"])
    expect(op, "operator raft transfer-leadership -peer-id {id} -> 0", id=heir["ID"])
    assert cluster.leader().rpc == heir["Address"]


def test_every_agent_serves_logs_and_a_node_forwards_the_rest(op, cluster):
    names = run_service(op)
    for agent in cluster.servers + cluster.nodes:
        other = Operator(agent.http, op.workdir)
        frame = other.http("GET", f"/v1/client/fs/logs/{names['alloc']}", task="main").text
        assert json.loads(frame) == {
            "Data": "aGVsbG8K",
            "File": "alloc/logs/main.stdout.0",
            "Offset": 6,
        }
    table = """
        node status -self -> 0 Name += worker
        node meta read -> 0 All Meta
        job status {job} -> 0 running
        job plan {file} -> 0 Job Modify Index
        server members -> 0 server0"""
    expect(Operator(cluster.nodes[0].http, op.workdir), table.replace("{job}", op.id), **names)


def test_a_failed_rollout_is_followed_through_its_revert(op):
    policy = """
      update {
        min_healthy_time  = "500ms"
        auto_revert       = true
        progress_deadline = 0
      }
      restart { attempts = 0 }"""
    expect(op, "job run {file} -> 0 successful", file=op.jobfile(group=policy))
    table = """
        job run {file} -> 1 (?s)rolling back.*successful
        job status -verbose {job} -> 0 failed
        job history -p {job} -> 0 exit 1"""
    expect(op, table, file=op.jobfile("exit 1", group=policy))


def test_commands_on_a_purged_job_and_a_node_that_is_gone(op, cluster):
    names = run_service(op)
    table = """
        alloc status -verbose {alloc} -> 0 Client Status
        node status -verbose {node} -> 0 Allocations
        eval status {eval} -> 0 complete
        deployment status {deployment} -> 0 successful"""
    op.cli("job", "stop", "-purge", op.id)
    expect(op, table, **names)

    doomed = cluster.start_node("doomed")
    node = cluster.node_id(doomed)
    doomed.power_off()
    op.submit(job=f'constraint {{\n attribute = "${{node.unique.id}}"\n value = "{node}"\n}}')
    (alloc,) = op.wait("pending")
    table = """
        alloc status -verbose {alloc} -> 0 pending
        node status -stats {node} -> 0 doomed
        alloc logs {alloc} main -> 1 503
        alloc fs {alloc} -> 1 503
        alloc exec -i=false {alloc} /bin/true -> 1 503
        alloc restart {alloc} -> 1 503
        alloc checks {alloc} -> 1 503
        operator api -X PUT /v1/node/{node}/purge -> 0 EvalIDs
        alloc status {alloc} -> 0 lost"""
    expect(op, table, alloc=alloc["ID"], node=node)


def test_a_variable_is_copied_as_it_was_read(op):
    op.cli("var", "put", "app/db", "user=ann")
    text = op.cli("var", "get", "-out=json", "app/db").stdout
    op.cli("var", "purge", "app/db")
    op.cli("var", "put", "-in=json", "-force", "-", stdin=text)
    assert op.get("/v1/var/app/db")["Items"] == {"user": "ann"}
