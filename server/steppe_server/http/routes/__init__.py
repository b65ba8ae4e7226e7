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

# Nomad's routes that we lack, and that would otherwise be read as the id of a job.
LACKING = (
    "/v1/job/{path}/action",
    "/v1/job/{path}/stable",
    "/v1/job/{path}/versions/{id}/tag",
)
