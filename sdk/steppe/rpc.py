"""Every operation, for `Client.call` and `Client.stream`, named as in the .proto files.

A class here is a gRPC service. The methods by which a node's agent talks to servers are left out.
"""

from steppe_model.api import (
    acl,
    allocations,
    autoscaling,
    certificates,
    cluster,
    deployments,
    evaluations,
    events,
    explanations,
    history,
    jobs,
    namespaces,
    node_pools,
    nodes,
    queue,
    quotas,
    rebalances,
    results,
    services,
    usage,
    variables,
)

__all__ = [
    "Acl",
    "Allocations",
    "Autoscaling",
    "Certificates",
    "Cluster",
    "Deployments",
    "Evaluations",
    "Events",
    "Explanations",
    "History",
    "Jobs",
    "Namespaces",
    "NodePools",
    "Nodes",
    "Queue",
    "Quotas",
    "Rebalances",
    "Results",
    "Services",
    "Usage",
    "Variables",
]


class Acl:
    Bootstrap = acl.BOOTSTRAP
    Self = acl.SELF
    PutToken = acl.PUT_TOKEN
    GetToken = acl.GET_TOKEN
    ListTokens = acl.LIST_TOKENS
    DeleteToken = acl.DELETE_TOKEN
    PutPolicy = acl.PUT_POLICY
    ListPolicies = acl.LIST_POLICIES
    DeletePolicy = acl.DELETE_POLICY
    PutRole = acl.PUT_ROLE
    ListRoles = acl.LIST_ROLES
    DeleteRole = acl.DELETE_ROLE


class Allocations:
    Get = allocations.GET
    List = allocations.LIST
    Stop = allocations.STOP


class Autoscaling:
    ListPolicies = autoscaling.LIST_POLICIES
    GetPolicy = autoscaling.GET_POLICY
    GetStatus = autoscaling.GET_STATUS


class Certificates:
    Revoke = certificates.REVOKE
    ListRevoked = certificates.LIST_REVOKED


class Cluster:
    Status = cluster.STATUS
    Metrics = cluster.METRICS
    Monitor = cluster.MONITOR
    RemoveServer = cluster.REMOVE_SERVER
    TransferLeadership = cluster.TRANSFER
    SaveSnapshot = cluster.SAVE
    RestoreSnapshot = cluster.RESTORE
    GetSchedulerConfig = cluster.GET_SCHEDULER
    SetSchedulerConfig = cluster.SET_SCHEDULER
    Collect = cluster.COLLECT
    AdoptNodes = cluster.ADOPT_NODES


class Deployments:
    Get = deployments.GET
    List = deployments.LIST
    Steer = deployments.STEER


class Evaluations:
    Get = evaluations.GET
    List = evaluations.LIST


class Events:
    Follow = events.FOLLOW


class Explanations:
    Explain = explanations.EXPLAIN


class History:
    List = history.LIST


class Jobs:
    Register = jobs.REGISTER
    Validate = jobs.VALIDATE
    Plan = jobs.PLAN
    Stop = jobs.STOP
    Evaluate = jobs.EVALUATE
    Retry = jobs.RETRY
    Revert = jobs.REVERT
    Tag = jobs.TAG
    Scale = jobs.SCALE
    Launch = jobs.LAUNCH
    Dispatch = jobs.DISPATCH
    Get = jobs.GET
    Summary = jobs.SUMMARY
    Versions = jobs.VERSIONS
    List = jobs.LIST


class Namespaces:
    Put = namespaces.PUT
    Delete = namespaces.DELETE
    List = namespaces.LIST


class NodePools:
    Put = node_pools.PUT
    Delete = node_pools.DELETE
    List = node_pools.LIST


class Nodes:
    Call = nodes.CALL
    Get = nodes.GET
    List = nodes.LIST
    ListAllocated = nodes.ALLOCATED
    SetDrain = nodes.DRAIN
    SetEligibility = nodes.ELIGIBILITY
    Purge = nodes.PURGE


class Quotas:
    Put = quotas.PUT
    Delete = quotas.DELETE
    List = quotas.LIST
    ListUsage = quotas.LIST_USAGE


class Queue:
    List = queue.LIST


class Rebalances:
    Plan = rebalances.PLAN
    Start = rebalances.START
    Stop = rebalances.STOP
    Get = rebalances.GET
    List = rebalances.LIST


class Results:
    Upload = results.UPLOAD
    List = results.LIST
    Get = results.GET
    ReadOutputs = results.READ_OUTPUTS


class Services:
    Get = services.GET
    Resolve = services.RESOLVE
    List = services.LIST


class Usage:
    Top = usage.TOP


class Variables:
    Get = variables.GET
    List = variables.LIST
    Write = variables.WRITE
