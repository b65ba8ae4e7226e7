"""Which of a node's devices suit a request."""

from steppe_model.spec.quantities import quantity
from steppe_model.spec.task import Affinity, Constraint, DeviceRequest
from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_model.state.node import DeviceGroup
from steppe_scheduler.feasibility.operators import EQUAL, ORDERS, UNEQUAL, holds, members

IDS = "${device.ids}"
_HAS_ALL = ("set_contains", "set_contains_all")
_ATTRIBUTE = "${device.attr."


def _resolve(target: str, group: DeviceGroup) -> str | None:
    if not target.startswith("${"):
        return target
    if target.startswith(_ATTRIBUTE):
        return group.attributes.get(target[len(_ATTRIBUTE) : -1])
    return {
        IDS: ",".join(group.ids),
        "${device.type}": group.type,
        "${device.vendor}": group.vendor,
        "${device.model}": group.model,
    }.get(target)


def group_meets(group: DeviceGroup, rule: Constraint | Affinity) -> bool:
    left, sign, right = _resolve(rule.attribute, group), rule.operator, _resolve(rule.value, group)
    if rule.attribute == IDS and sign not in _HAS_ALL:
        return any(instance_meets(each, rule) for each in group.ids)
    if sign not in (*EQUAL, *UNEQUAL, *ORDERS):
        return holds(left, sign, right)
    actual, wanted = quantity(left), quantity(right)
    if actual is None or wanted is None:
        return holds(left, sign, right)
    if sign in ORDERS:
        return actual.measure == wanted.measure and ORDERS[sign](actual.amount, wanted.amount)
    return (actual == wanted) == (sign in EQUAL)


def instance_meets(instance: str, rule: Constraint | Affinity) -> bool:
    """A rule on ids narrows the choice within a group."""
    if rule.attribute != IDS:
        return True
    if rule.operator in EQUAL or rule.operator.startswith("set_contains"):
        return instance in members(rule.value)
    if rule.operator in UNEQUAL:
        return instance not in members(rule.value)
    return holds(instance, rule.operator, rule.value)


def suitable(group: DeviceGroup, request: DeviceRequest) -> list[str]:
    """The instances that the request may be given, if they are free."""
    names = (group.type, f"{group.vendor}/{group.type}")
    if request.name not in (*names, f"{group.vendor}/{group.type}/{group.model}"):
        return []
    if request.is_share and group.count:
        return []
    if request.memory_mb and request.memory_mb > group.memory_mb:
        return []
    if not all(group_meets(group, rule) for rule in request.constraints):
        return []
    rules = [rule for rule in request.constraints if rule.attribute == IDS]
    if not rules:
        return list(group.ids)
    return [each for each in group.ids if all(instance_meets(each, rule) for rule in rules)]


def least_thousandths(request: DeviceRequest) -> int:
    """What the request takes in all, on any node; for an amount of memory, a lower bound."""
    if request.fraction is not None:
        # Rounded down, so that three thirds fit; but 0.29 * 1000 is just under 290.
        return int(round(request.fraction * WHOLE_DEVICE, 6))
    return 1 if request.memory_mb else request.count * WHOLE_DEVICE


def thousandths_in(group: DeviceGroup, request: DeviceRequest) -> int:
    """What the request takes in all, from a group that is suitable."""
    if request.memory_mb:
        return -(-request.memory_mb * WHOLE_DEVICE // group.memory_mb)
    return least_thousandths(request)
