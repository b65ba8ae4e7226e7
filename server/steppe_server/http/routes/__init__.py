"""Every route. Each module lists its own in `routes`; `namespaces.py` is a short example."""

from steppe_server.http.routes import (
    acl,
    agent,
    alloc_exec,
    allocations,
    client,
    deployments,
    evaluations,
    events,
    explanations,
    files,
    history,
    job_writes,
    jobs,
    metrics,
    namespaces,
    node_pools,
    nodes,
    operator,
    quotas,
    results,
    search,
    services,
    snapshots,
    submitting,
    variables,
)

ROUTES = (
    *acl.routes,
    *agent.routes,
    *allocations.routes,
    *client.routes,
    *deployments.routes,
    *evaluations.routes,
    *events.routes,
    *explanations.routes,
    *files.routes,
    *history.routes,
    *job_writes.routes,
    *jobs.routes,
    *metrics.routes,
    *namespaces.routes,
    *node_pools.routes,
    *nodes.routes,
    *operator.routes,
    *quotas.routes,
    *results.routes,
    *search.routes,
    *services.routes,
    *snapshots.routes,
    *submitting.routes,
    *alloc_exec.routes,
    *variables.routes,
)

# What needs no token.
PUBLIC = (
    "/v1/acl/bootstrap",
    "/v1/agent/health",
    "/v1/regions",
    "/v1/status/leader",
    "/v1/status/peers",
)

# Nomad's routes that we lack, and that would otherwise pass for a job's id or a wrong method.
UNSUPPORTED = (
    ("POST", "/v1/acl/token/onetime"),
    ("PUT", "/v1/acl/token/onetime"),
    ("GET", "/v1/job/{path}/action"),
    ("PUT", "/v1/job/{path}/stable"),
    ("PUT", "/v1/job/{path}/versions/{id}/tag"),
    ("PUT", "/v1/agent/servers"),
    ("POST", "/v1/agent/servers"),
    ("DELETE", "/v1/evaluations"),
    ("DELETE", "/v1/service/{path}"),
)
