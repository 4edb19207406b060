"""Which flow schema takes a request, by the API server's rules."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from msgspec import field

from restow.fairness.tenants import ACCOUNT_PREFIX, Named
from restow.model.meta import NamespacedName, Object
from restow.model.view import View


@dataclass(frozen=True, slots=True)
class ApiRequest:
    user: str
    groups: tuple[str, ...] = ()
    namespace: str = ""
    verb: str = "list"
    resource: str = "pods"
    api_group: str = ""
    path: str = ""
    """The URL path of a non-resource request, such as /version."""

    @property
    def all_groups(self) -> set[str]:
        """The user's groups, including those that the API server adds."""
        anonymous = self.user == "system:anonymous"
        groups = {*self.groups, "system:unauthenticated" if anonymous else "system:authenticated"}
        if self.user.startswith(ACCOUNT_PREFIX):
            namespace = self.user.split(":")[2]
            groups |= {"system:serviceaccounts", f"system:serviceaccounts:{namespace}"}
        return groups


class FlowSubject(View):
    kind: str = ""
    user: Named = Named()
    group: Named = Named()
    service_account: NamespacedName = NamespacedName()

    def __str__(self) -> str:
        account = f"{self.service_account.namespace}/{self.service_account.name}"
        return f"{self.kind} {self.user.name or self.group.name or account}"

    def matches(self, request: ApiRequest) -> bool:
        if self.kind == "User":
            return self.user.name in ("*", request.user)
        if self.kind == "Group":
            return self.group.name in ("*", *request.all_groups)
        prefix = f"{ACCOUNT_PREFIX}{self.service_account.namespace}:"
        name = self.service_account.name
        return request.user.startswith(prefix) and name in ("*", request.user.removeprefix(prefix))


class _ResourceRule(View):
    verbs: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    cluster_scope: bool = False

    def matches(self, request: ApiRequest) -> bool:
        namespace = request.namespace
        return (
            _has(self.verbs, request.verb)
            and _has(self.api_groups, request.api_group)
            and _has(self.resources, request.resource)
            and (_has(self.namespaces, namespace) if namespace else self.cluster_scope)
        )


class _PathRule(View):
    verbs: tuple[str, ...] = ()
    paths: tuple[str, ...] = field(default=(), name="nonResourceURLs")

    def matches(self, request: ApiRequest) -> bool:
        folders = tuple(path.removesuffix("*").removesuffix("/") + "/" for path in self.paths)
        return _has(self.verbs, request.verb) and (
            _has(self.paths, request.path) or request.path.startswith(folders)
        )


class _Rule(View):
    subjects: tuple[FlowSubject, ...] = ()
    resource_rules: tuple[_ResourceRule, ...] = ()
    non_resource_rules: tuple[_PathRule, ...] = ()


class _SchemaSpec(View):
    priority_level_configuration: Named = Named()
    matching_precedence: int = 1000
    rules: tuple[_Rule, ...] = ()


class FlowSchema(Object):
    spec: _SchemaSpec = _SchemaSpec()

    @property
    def level(self) -> str:
        return self.spec.priority_level_configuration.name


def classify(
    request: ApiRequest, schemas: Iterable[FlowSchema], levels: Collection[str]
) -> tuple[FlowSchema, FlowSubject] | None:
    """The schema, and the subject by which it matches. One whose level is missing is skipped."""
    usable = (schema for schema in schemas if schema.level in levels)
    for schema in sorted(usable, key=lambda s: (s.spec.matching_precedence, s.metadata.name)):
        for rule in schema.spec.rules:
            targets = rule.non_resource_rules if request.path else rule.resource_rules
            if any(target.matches(request) for target in targets):
                for subject in rule.subjects:
                    if subject.matches(request):
                        return schema, subject
    return None


def _has(values: tuple[str, ...], value: str) -> bool:
    return "*" in values or value in values
