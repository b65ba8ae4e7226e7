"""What a quota may say."""

import re

from steppe_model.errors import InvalidError, quoted
from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_model.state.cluster import SCOPE_NAME, SCOPE_NAME_RULE
from steppe_model.state.quota import Quota, QuotaResources
from steppe_model.validation.namespace_shares import MAX_AMOUNT

MAX_POOLS = 64
MAX_DEVICES = 32  # of the quota, and of each of its pools
_DEVICE_NAME = re.compile(r"[^/]{1,128}(/[^/]{1,128}(/.{1,128})?)?")


def check_quota(quota: Quota) -> None:
    check_resources(quota.resources)
    check_amount("variables", quota.variables_mb)
    check_amount("host_volumes", quota.host_volumes_mb)
    if len(quota.pools) > MAX_POOLS:
        raise InvalidError(f"a quota has at most {MAX_POOLS} node_pool blocks")
    for name, resources in quota.pools.items():
        if not SCOPE_NAME.fullmatch(name):
            raise InvalidError(f"node_pool {quoted(name)} must be {SCOPE_NAME_RULE}")
        check_resources(resources)


def check_resources(resources: QuotaResources) -> None:
    check_amount("cpu", resources.cpu)
    check_amount("cores", resources.cores)
    check_amount("memory", resources.memory_mb)
    check_amount("memory_max", resources.memory_max_mb)
    if len(resources.devices) > MAX_DEVICES:
        raise InvalidError(f"a limit has at most {MAX_DEVICES} device blocks")
    for name, thousandths in resources.devices.items():
        if not _DEVICE_NAME.fullmatch(name) or "*" in name or name != name.strip():
            raise InvalidError(
                f"device {quoted(name)} must be named type, vendor/type or vendor/type/model"
            )
        check_amount(f"device {quoted(name)}", thousandths // WHOLE_DEVICE)


def check_amount(name: str, amount: float) -> None:
    if abs(amount) > MAX_AMOUNT:
        raise InvalidError(f"{name} must be from -{MAX_AMOUNT:,} to {MAX_AMOUNT:,}")
