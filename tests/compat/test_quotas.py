"""Quotas and a namespace's share, through the stock CLI."""

import pytest

from tests.compat.tables import expect
from tests.support.quotas import quota_text


def test_a_write_by_the_stock_cli_keeps_the_weight_and_the_guarantee(op):
    shares = {"Weight": 5, "Guarantee": {"CPU": 100, "MemoryMB": 0, "GPUs": 2}}
    assert op.http("PUT", "/v1/namespace", {"Name": op.id, **shares}).status == 200
    op.undo.callback(op.cli, "namespace", "delete", op.id)
    op.cli("namespace", "apply", "-description", "By flag", op.id)
    op.cli("namespace", "apply", op.write(f'name = "{op.id}"\ndescription = "By file"', ".hcl"))
    found = op.get(f"/v1/namespace/{op.id}")
    assert found.items() >= (shares | {"Description": "By file"}).items()


def attach(op):
    op.cli("namespace", "apply", "-quota", op.id, op.id)
    op.undo.callback(op.cli, "quota", "delete", op.id)
    op.undo.callback(op.cli, "namespace", "delete", op.id)


@pytest.mark.parametrize("flags", [(), ("-json",)])
def test_the_stock_example_is_applied_read_and_deleted(op, flags):
    op.cli("quota", "init", *flags, "example")
    spec = (op.workdir / "example").read_text().replace("default-quota", op.id)
    op.cli("quota", "apply", *flags, "-", stdin=spec)
    attach(op)
    table = r"""
        quota list -> 0 {id} +Limit the shared
        quota list -json -> 0 "MemoryMaxMB": 1000
        quota status {id} -> 0 (?s)global +0 / 2500 .*0 / 1000.*nvidia/gpu/1080ti +0 / 1
        quota inspect {id} -> 0 (?s)"Spec".*"Used"
        namespace status {id} -> 0 (?s)Quota += {id}.*global +0 / 2500
        quota delete {id} -> 1 in use
        quota status nothing -> 1 nothing
        namespace apply -quota nothing {id} -> 1 does not exist"""
    expect(op, table, id=op.id)
    assert [each["Name"] for each in op.get("/v1/quota-usages", prefix=op.id)] == [op.id]
    found = op.http("PUT", "/v1/search", {"Prefix": op.id, "Context": "quotas"}).json()
    assert found["Matches"] == {"quotas": [op.id]}
    op.cli("namespace", "apply", "-description", "Keeps its quota", op.id)
    assert op.get(f"/v1/namespace/{op.id}")["Quota"] == op.id


def test_the_stock_cli_forbids_devices_and_variables(op):
    limits = 'device "gpu" { count = -1 }\nstorage { variables = -1 }'
    op.cli("quota", "apply", "-", stdin=quota_text(op.id, limits))
    attach(op)
    (limit,) = op.get(f"/v1/quota/{op.id}")["Limits"]
    assert limit["RegionLimit"]["Devices"] == [{"Name": "gpu", "Count": 0}]
    expect(op, "var put -namespace {id} a b=c -> 1 forbids variables", id=op.id)


def test_a_job_waits_for_its_quota_and_starts_when_that_is_raised(op):
    op.cli("quota", "apply", "-", stdin=quota_text(op.id, "memory = 70"))
    attach(op)
    file = op.jobfile(count=3, job=f'namespace = "{op.id}"')
    hit = r"Quota limit hit .*memory exhausted \(96 needed > 70 limit\)"
    table = f"""
        job plan {{file}} -> 1 {hit}
        job run -detach {{file}} -> 0"""
    expect(op, table, file=file)
    op.wait("running", 2, namespace=op.id)
    table = f"""
        job status -namespace {{job}} {{job}} -> 0 {hit}
        quota status {{job}} -> 0 64 / 70"""
    expect(op, table)
    evaluations = op.get(f"/v1/job/{op.id}/evaluations", namespace=op.id)
    assert [it["QuotaLimitReached"] for it in evaluations if it["Status"] == "blocked"] == [op.id]
    op.cli("quota", "apply", "-", stdin=quota_text(op.id, "memory = 96"))
    op.wait("running", 3, namespace=op.id)
