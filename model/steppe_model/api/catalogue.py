"""Every operation there is."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from steppe_model import api
from steppe_model.api.method import Method

METHODS: tuple[Method[Any, Any], ...] = tuple(
    method
    for module in iter_modules(api.__path__)
    if module.name != "catalogue"
    for method in vars(import_module(f"{api.__name__}.{module.name}")).values()
    if isinstance(method, Method)
)
