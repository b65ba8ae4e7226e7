"""The template functions that read the task's environment, its files and the cluster.

Each notes what it asked for. Where the request has no answer yet it gives an empty one, so that a
single pass finds as many of a template's queries as it can.
"""

import hashlib

from steppe_client.hooks.templates import views
from steppe_client.hooks.templates.go import Functions, Struct
from steppe_client.hooks.templates.messages import MAX_QUERIES, Answer, Query, Request
from steppe_model.api.services import ServiceInstance
from steppe_model.errors import InvalidError
from steppe_model.state.cluster import Variable

_STATUSES = ("any", "passing", "warning", "critical", "maintenance")


class Lookups:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._answers = dict(request.answers)
        self.queries: dict[Query, None] = {}
        self.missing: dict[str, None] = {}

    def functions(self) -> Functions:
        return {
            "env": self._env,
            "sprig_env": self._env,
            "envOrDefault": self._env_or_default,
            "mustEnv": self._must_env,
            "file": self._file,
            "nomadVar": self._variable,
            "nomadVarExists": self._variable_exists,
            "nomadVarList": self._variables,
            "nomadVarListSafe": self._some_variables,
            "nomadService": self._nomad_service,
            "nomadServices": self._services,
            "service": self._service,
            "services": self._services,
        }

    def _ask(self, query: Query) -> Answer:
        if query not in self.queries and len(self.queries) >= MAX_QUERIES:
            raise InvalidError(f"a template may read at most {MAX_QUERIES} things")
        self.queries[query] = None
        answer = self._answers.get(query, Answer())
        if answer.error:
            raise InvalidError(answer.error)
        return answer

    def _env(self, name: str) -> str:
        return self._request.values.get(name, "")

    def _env_or_default(self, name: str, default: object) -> object:
        return self._request.values.get(name, default)

    def _must_env(self, name: str) -> str:
        if not self._env(name):
            raise InvalidError(f"the environment variable {name} is not set")
        return self._env(name)

    def _file(self, path: str) -> str:
        text = self._ask(Query("file", str(path))).text
        if text is None:
            self.missing[f'file "{path}"'] = None
        return text or ""

    def _place(self, path: str) -> tuple[str, str]:
        name, _, namespace = path.partition("@")
        return name.lstrip("/"), namespace or self._request.namespace

    def _find_variable(self, path: str) -> Variable | None:
        name, namespace = self._place(path)
        return self._ask(Query("variable", name.rstrip("/"), namespace)).variable

    def _variable(self, path: str) -> views.Items:
        variable = self._find_variable(path)
        if variable is None:
            self.missing[f'variable "{path}"'] = None
            return views.Items(Variable(), strict=False)
        return views.Items(variable, self._request.error_on_missing_key)

    def _variable_exists(self, path: str) -> bool:
        return self._find_variable(path) is not None

    def _variables(self, prefix: str = "") -> list[views.Text]:
        found = self._ask(Query("variables", *self._place(prefix))).variables
        return [views.metadata(variable) for variable in found]

    def _some_variables(self, prefix: str = "") -> list[views.Text]:
        if not (found := self._variables(prefix)):
            self.missing[f'any variable under "{prefix}"'] = None
        return found

    def _services(self, selector: str = "") -> list[Struct]:
        if selector:
            raise InvalidError(f'the list of services cannot be narrowed to "{selector}"')
        found = self._ask(Query("services", "", self._request.namespace)).services
        return [views.service_name(service) for service in found]

    def _instances(self, selector: str, with_failing: bool = False) -> list[ServiceInstance]:
        """Those that `tag.name@datacenter` selects, in an order that their changes keep."""
        tagged, _, datacenter = selector.partition("@")
        tag, _, name = tagged.rpartition(".")
        if "~" in selector:
            raise InvalidError(f'"{selector}" sorts by distance, which is not supported')
        if "?" in selector or "|" in selector:  # such as Consul's "?ns=", which nothing would match
            raise InvalidError(f'"{selector}" is not of the form tag.name@datacenter')
        query = Query("any_service" if with_failing else "service", name, self._request.namespace)
        found = self._ask(query).instances
        return [
            instance
            for instance in sorted(found, key=lambda each: (each.node_id, each.endpoint.id))
            if (instance.endpoint.passing or with_failing)  # an older server sends all
            and (not tag or tag in instance.endpoint.tags)
            and datacenter in ("", instance.datacenter)
        ]

    def _nomad_service(self, *arguments: object) -> list[Struct]:
        match arguments:
            case (str(selector),):
                found = self._instances(selector)
            case (int(count), str(key), str(selector)) if count >= 0:
                found = sorted(self._instances(selector), key=lambda i: _rank(key, i))[:count]
            case _:
                raise InvalidError("give a name, or a count, a key and a name")
        return [views.nomad_instance(instance) for instance in found]

    def _service(self, selector: str, statuses: str = "") -> list[Struct]:
        selector, _, inline = selector.partition("|")
        wanted = {status.strip() for status in (statuses or inline or "passing").split(",")}
        if not wanted.issubset(_STATUSES):
            raise InvalidError(f"a status must be one of {', '.join(_STATUSES)}")
        instances = self._instances(selector, with_failing=wanted != {"passing"})
        by_name = sorted(instances, key=lambda each: each.node_name)
        found = map(views.consul_instance, by_name)
        return [instance for instance in found if wanted & {"any", instance["Status"]}]


def _rank(key: str, instance: ServiceInstance) -> bytes:
    """Rendezvous hashing: a key keeps its choice when other instances come and go."""
    return hashlib.sha256(f"{key}\0{instance.endpoint.id}".encode()).digest()
