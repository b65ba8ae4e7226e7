"""Quota specifications, in HCL and in JSON."""

import json

import pytest

from steppe_jobspec.quota_file import read_quota
from steppe_model.errors import InvalidError
from steppe_model.state.quota import Quota, QuotaResources
from steppe_nomad_json.quotas import quota_json
from tests.support.quotas import quota_text

LIMITS = """cpu = 2500
cores = -1
memory = 1000
memory_max = 2000
device "nvidia/gpu/Tesla T4" { count = 1.5 }
device "fpga" { count = -1 }
storage {
  variables = "2 GiB"
  host_volumes = "1 GB"
}
node_pool "GPU" { memory = 100 }"""
WANTED = Quota(
    "q",
    resources=QuotaResources(2500, -1, 1000, 2000, {"nvidia/gpu/Tesla T4": 1500, "fpga": 0}),
    pools={"GPU": QuotaResources(memory_mb=100)},
    variables_mb=2048,
    host_volumes_mb=953,
)


def api_text(region_limit):
    return json.dumps({"Name": "q", "Limits": [{"Region": "global", "RegionLimit": region_limit}]})


@pytest.mark.parametrize(
    "text",
    [
        quota_text("q", LIMITS),
        "\ufeff" + quota_text("q", LIMITS).replace("\n", "\r\n"),
        json.dumps(quota_json(WANTED)),
        "\ufeff" + json.dumps(quota_json(WANTED), indent=2).replace("MemoryMB", "memorymb"),
    ],
)
def test_every_form_gives_the_same_quota(text):
    assert read_quota("spec", text) == (WANTED, ())


def test_the_older_name_of_the_limit_on_variables_is_read():
    text = 'name = "q"\nlimit {\n region = "global"\n variables_limit = 7\n}'
    assert read_quota("spec", text).quota.variables_mb == 7


def test_a_pool_with_no_name_is_pointed_out():
    text = api_text({"NodePool": {"CPU": 5}, "Storage": {"Variables": 3, "HostVolumes": 4}})
    quota, (warning,) = read_quota("spec", text)
    assert quota == Quota("q", variables_mb=3, host_volumes_mb=4)
    assert warning.startswith('spec:1: "NodePool" names no pool')


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (quota_text("q", "disk = 3"), "spec:5: a quota cannot limit disk"),
        (quota_text("q", "memroy = 3"), 'spec:5: unknown setting "memroy".*memory'),
        (quota_text("q", "cpu = 1.5"), "spec:5: .*whole number"),
        (quota_text("q", f"cpu = {10**13}"), "spec:5: cpu must be from"),
        (quota_text("q", 'device "gpu" {}'), 'spec:5: .* needs "count"'),
        (quota_text("q", 'device "gpu" { count = 0.0001 }'), "spec:5: .*three decimal"),
        (quota_text("q", 'device "nvidia/*" { count = 1 }'), "spec:5: .*must be named type"),
        (quota_text("q", 'device "a" { count = 1 }\ndevice "a" { count = 2 }'), "given once"),
        (quota_text("q", 'storage { variables = "5 kB" }'), "spec:5: .*at least 1 MiB"),
        (quota_text("q", 'storage { variables = "lots" }'), "spec:5: variables takes MiB"),
        (quota_text("q", "").replace("global", "west"), 'spec:3: there is no region "west"'),
        (quota_text("q", "") + 'limit { region = "global" }', "limit must be given once"),
        (api_text({"Networks": [{"MBits": 5}]}), 'unknown setting "networks"'),
        (api_text({"Devices": [{"Count": 1}]}), "objects with names"),
        (api_text({"Devices": [{"Name": "a", "Count": 3, "Thousandths": 500}]}), "round up"),
        (api_text({"CPU": 1, "cpu": 2}), "given twice"),
        ("", 'needs "name"'),
    ],
)
def test_a_mistake_is_named_with_its_place(text, words):
    with pytest.raises(InvalidError, match=words):
        read_quota("spec", text)
