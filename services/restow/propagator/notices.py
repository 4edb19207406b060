"""Tell a policy's author, in events, what in it will not take effect."""

from collections.abc import Iterator

from restow.model.meta import Key
from restow.model.policy import AnyPolicy, Policy
from restow.policy.support import unsupported
from restow.propagator.binder import missing_overrides
from restow.propagator.hub import Hub
from restow.propagator.objects import Kind, event_subject


class Notices:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._told: dict[str, set[tuple[str, str]]] = {}

    def changed(self, old: AnyPolicy | None, new: AnyPolicy | None) -> None:
        told = self._told.pop(old.metadata.uid, set()) if old else set()
        if new and (notices := set(self._notices(new))):
            self._told[new.metadata.uid] = notices
            subject = event_subject(new.api_version, new.kind, new)
            for reason, message in sorted(notices - told):
                self._hub.events.record(subject, reason, message, warning=True)

    def _notices(self, policy: AnyPolicy) -> Iterator[tuple[str, str]]:
        if policy.fault:
            yield "InvalidPolicy", f"It is not acted on: {policy.fault}"
        if not isinstance(policy, Policy):
            return
        hub = self._hub
        for message in unsupported(policy, hub.preemption):
            yield "Unsupported", message
        for name in missing_overrides(hub, policy):
            yield "Waiting", f"Nothing is sent until the override policy {name} exists"
        if reference := policy.spec.schedule_priority:
            name = reference.priority_class_name
            if Key("", name) not in hub.priority_classes:
                yield "Waiting", f"The hub has no PriorityClass {name}, so the priority is 0"
        for index, selector in enumerate(policy.spec.resource_selectors):
            api_version, kind, field = selector.api_version, selector.kind, f"[{index}]"
            if api_version not in hub.resources.versions.get(Kind.of(api_version, kind), ()):
                cause = f"the hub does not serve {kind} in {api_version}"
            elif policy.metadata.namespace and not hub.resources.namespaced(api_version, kind):
                cause = f"a {kind} is in no namespace; use a ClusterPropagationPolicy"
            else:
                continue
            yield "SelectsNothing", f"spec.resourceSelectors{field}: {cause}"
