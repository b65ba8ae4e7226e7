"""Quotas for tests."""

from steppe_fsm import commands
from steppe_model.state.cluster import Namespace
from steppe_model.state.node import LEVEL_ATTRIBUTE
from steppe_model.state.quota import Quota, QuotaResources

AT_LEVEL_2 = {LEVEL_ATTRIBUTE: "2"}  # a node's attributes


def quota_text(name, limits):
    return f'name = "{name}"\nlimit {{\nregion = "global"\nregion_limit {{\n{limits}\n}}\n}}\n'


def limit(world, *namespaces, name="q", pools=None, variables_mb=0, **resources):
    """Create or replace a quota, and attach it to these namespaces."""
    quota = Quota(name, "", QuotaResources(**resources), pools or {}, variables_mb)
    world.apply(commands.PutQuota(quota))
    for each in namespaces:
        world.apply(commands.PutNamespace(Namespace(each, quota=name)))
