"""The alert rules and the dashboard, against Prometheus's own tool and a real agent's metrics."""

import json
import re

import pytest
import yaml

from steppe_server.http.routes.metrics import expiry_metrics
from tests.cli.commands.test_job_health import checked_by
from tests.cli.helpers import QuickCluster, run_job
from tests.support.certificates import Authority
from tests.support.metrics import promtool, samples, scrape
from tests.support.needs import ROOT, needs_program
from tests.support.waiting import until

PROMETHEUS = ROOT / "deploy/prometheus"
DASHBOARD = json.loads((ROOT / "deploy/grafana/jobs.json").read_text())
needs_promtool = needs_program("promtool")


def rules(name):
    return yaml.safe_load((PROMETHEUS / name).read_text())["groups"][0]["rules"]


def dashboard_queries():
    """With what Grafana puts in place of its variables."""
    found = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    filled = {"$__rate_interval": "1m"}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.+), (\w+)\)", variable["query"]
            ).groups()
            found.append(f"count by ({label}) ({selector})")
            filled[f"${variable['name']}"] = variable["allValue"]
    return [re.sub(r"\$\w+", lambda name: filled[name[0]], each) for each in found]


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metrics")
    with QuickCluster(folder) as cluster:
        agent = cluster.start_dev()
        run_job(cluster, "web", task=checked_by("/"))
        text = until(lambda: "steppe_check_passing" in (text := scrape(agent)) and text, "a check")
    return text + expiry_metrics(Authority(folder).issue("server"))


@needs_promtool
def test_promtool_finds_no_fault_in_the_metrics(metrics):
    promtool("check", "metrics", stdin=metrics)


@needs_promtool
@pytest.mark.parametrize("name", ["alerts", "job_alerts"])
def test_the_alerts_pass_their_tests(name):
    promtool("test", "rules", PROMETHEUS / f"{name}_test.yaml")


def test_each_alert_for_jobs_fires_in_a_test():
    tests = yaml.safe_load((PROMETHEUS / "job_alerts_test.yaml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    fired = {case["alertname"] for case in cases if case.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in rules("job_alerts.yaml")}


@needs_promtool
def test_every_query_of_the_dashboard_parses(tmp_path):
    recorded = [{"record": f"q{n}", "expr": each} for n, each in enumerate(dashboard_queries())]
    path = tmp_path / "rules.yaml"
    path.write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": recorded}]}))
    promtool("check", "rules", path)


def test_every_query_names_only_metrics_and_labels_that_exist(metrics):
    labels_of = {}
    for each in samples(metrics):
        labels_of.setdefault(each.name, {"job", "instance"}).update(each.labels)
    alerts = [rule["expr"] for name in ("alerts.yaml", "job_alerts.yaml") for rule in rules(name)]
    queries = [each for each in alerts + dashboard_queries() if not each.startswith("up{")]
    assert len(queries) > 40
    for query in queries:
        names = set(re.findall(r"steppe_\w+", query))
        assert names and names <= labels_of.keys(), query
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \(([^)]+)\)", query)))
        assert all(set(grouped) <= labels_of[name] for name in names), query
        for name, matchers in re.findall(r"(steppe_\w+)\{(.*?)\}", query):
            assert set(re.findall(r"(\w+)=", matchers)) <= labels_of[name], query
        for series in re.findall(r'steppe_\w+\{status="\w+"\}', query):
            assert f"\n{series} " in metrics


def test_the_manual_lists_every_metric_of_jobs_and_every_alert(metrics):
    manual = (ROOT / "docs/monitoring.md").read_text()
    names = {each.name.removeprefix("steppe_") for each in samples(metrics)}
    expected = [
        each for each in names if each.startswith(("task_", "group_", "check_", "metrics_"))
    ]
    expected += [rule["alert"] for rule in rules("job_alerts.yaml")]
    assert [each for each in expected if f"`{each}`" not in manual] == []
