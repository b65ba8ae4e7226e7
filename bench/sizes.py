"""A workload as the command line names it."""

import functools
import inspect
from collections.abc import Callable, Mapping


def sized(spec: str, workloads: Mapping[str, Callable]) -> Callable:
    """Turn `name` or `name:size=1,size=2` into a workload."""
    name, _, sizes = spec.partition(":")
    if name not in workloads:
        raise ValueError(f"unknown workload {name!r}; choose from {', '.join(workloads)}")
    pairs = (pair.partition("=") for pair in sizes.split(",") if pair)
    options = {key: int(value) for key, _, value in pairs}
    inspect.signature(workloads[name]).bind_partial(**options)
    return functools.partial(workloads[name], **options)
