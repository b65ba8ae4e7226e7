"""A namespace's part of the cluster: its quota, weight and guarantee."""

from msgspec.structs import asdict

from steppe_model.errors import InvalidError, quoted
from steppe_model.state.cluster import SCOPE_NAME, SCOPE_NAME_RULE, Guarantee, Namespace

MAX_WEIGHT = 1_000_000
MAX_AMOUNT = 10**12  # of MHz, MB or devices


def check_shares(namespace: Namespace) -> None:
    if namespace.quota and not SCOPE_NAME.fullmatch(namespace.quota):
        raise InvalidError(f"quota {quoted(namespace.quota)} must be {SCOPE_NAME_RULE}")
    if namespace.weight is not None and not 1 <= namespace.weight <= MAX_WEIGHT:
        raise InvalidError(f"weight must be from 1 to {MAX_WEIGHT:,}, not {namespace.weight}")
    for name, amount in asdict(namespace.guarantee or Guarantee()).items():
        if not 0 <= amount <= MAX_AMOUNT:
            raise InvalidError(
                f"a guarantee's {name.removesuffix('_mb')} must be from 0 to {MAX_AMOUNT:,},"
                f" not {amount}"
            )
