"""Quotas and their use."""

import base64
import hashlib

import msgspec

from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_model.state.quota import Quota, QuotaResources, QuotaUsage
from steppe_nomad_json import Json
from steppe_nomad_json.values import REGION


def _device_json(name: str, thousandths: int) -> Json:
    """Nomad's clients fail on a count that is negative or a fraction."""
    thousandths = max(thousandths, 0)
    found: Json = {"Name": name, "Count": -(-thousandths // WHOLE_DEVICE)}
    return found | {"Thousandths": thousandths} if thousandths % WHOLE_DEVICE else found


def _resources_json(resources: QuotaResources) -> Json:
    return {
        "CPU": resources.cpu,
        "Cores": resources.cores,
        "MemoryMB": resources.memory_mb,
        "MemoryMaxMB": resources.memory_max_mb,
        "Devices": [_device_json(*each) for each in sorted(resources.devices.items())] or None,
    }


def _region_json(amounts: Quota | QuotaUsage, host_volumes_mb: int) -> Json:
    pools = sorted(amounts.pools.items())
    return _resources_json(amounts.resources) | {
        "Storage": {"VariablesMB": amounts.variables_mb, "HostVolumesMB": host_volumes_mb},
        "NodePools": [{"NodePool": name} | _resources_json(each) for name, each in pools] or None,
    }


def _hash(quota: Quota) -> str:
    """It is how Nomad's clients find the use of a limit."""
    content = msgspec.json.encode(_region_json(quota, quota.host_volumes_mb))
    return base64.b64encode(hashlib.sha256(content).digest()).decode()


def _limit_json(quota: Quota, region: Json) -> Json:
    return {"Region": REGION, "RegionLimit": region, "Hash": _hash(quota)}


def quota_json(quota: Quota) -> Json:
    return {
        "Name": quota.name,
        "Description": quota.description,
        "Limits": [_limit_json(quota, _region_json(quota, quota.host_volumes_mb))],
        "CreateIndex": quota.create_index,
        "ModifyIndex": quota.modify_index,
    }


def usage_json(usage: QuotaUsage) -> Json:
    quota = usage.quota
    return {
        "Name": quota.name,
        "Used": {_hash(quota): _limit_json(quota, _region_json(usage, 0))},
        "Namespaces": usage.namespaces,
        "CreateIndex": quota.create_index,
        "ModifyIndex": quota.modify_index,
    }
