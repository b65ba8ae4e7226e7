"""Every route."""

from steppe_server.http.routes import (
    agent,
    allocations,
    client,
    deployments,
    evaluations,
    events,
    files,
    job_writes,
    jobs,
    namespaces,
    nodes,
    operator,
    search,
    services,
    terminal,
    variables,
)

ROUTES = (
    *agent.routes,
    *allocations.routes,
    *client.routes,
    *deployments.routes,
    *evaluations.routes,
    *events.routes,
    *files.routes,
    *job_writes.routes,
    *jobs.routes,
    *namespaces.routes,
    *nodes.routes,
    *operator.routes,
    *search.routes,
    *services.routes,
    *terminal.routes,
    *variables.routes,
)

# Nomad's routes that we lack, and that would otherwise pass for a job's id or a wrong method.
LACKING = (
    ("GET", "/v1/job/{path}/action"),
    ("PUT", "/v1/job/{path}/stable"),
    ("PUT", "/v1/job/{path}/versions/{id}/tag"),
    ("PUT", "/v1/agent/servers"),
    ("POST", "/v1/agent/servers"),
    ("DELETE", "/v1/evaluations"),
    ("DELETE", "/v1/service/{path}"),
)
