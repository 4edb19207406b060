"""Find a workload on the hub, with who owns it and how it would be decided now."""

import time
from dataclasses import dataclass
from functools import partial

from restow.fleet.hub import Hub
from restow.fleet.inspection import Inspector
from restow.fleet.planning import outcome
from restow.fleet.problems import Problem
from restow.fleet.rooms import Rooms
from restow.kube.api import Api
from restow.kube.discovery import discover
from restow.kube.errors import ApiError
from restow.kube.listing import Scope, list_objects
from restow.kube.policies import preemption_enabled
from restow.kube.resources import CLUSTER_POLICIES, POLICIES, Resource
from restow.kube.wire import JsonWire
from restow.model.binding import Binding
from restow.model.errors import InputError, RestowError
from restow.model.meta import Key, group_of
from restow.model.policy import Policy
from restow.model.text import quoted
from restow.model.view import decode
from restow.placement.filters import eligibility
from restow.placement.groups import current_group, group_at
from restow.policy.ownership import Ownership, decide_owner
from restow.policy.preemption import Preemption
from restow.policy.reading import read_policy
from restow.policy.selection import Subject
from restow.rpc.v1 import scheduler_pb2 as pb
from restow.scheduler.explanation import explained
from restow.scheduler.history import record_of


@dataclass(frozen=True, slots=True)
class Found:
    resource: Resource
    key: Key
    binding: Binding | None
    ownership: Ownership | None
    """None if the workload or the policies cannot be read."""
    problems: list[Problem]


async def find(hub: Hub, workload: str, namespace: str) -> Found:
    kind, _, name = workload.partition("/")
    if not (kind and name):
        raise InputError(f"{quoted(workload)} is not KIND/NAME, such as deployment/web")
    resources = (await discover(hub.api)).named(kind)
    if not resources:
        raise InputError(f"the hub serves no kind {quoted(kind)}")
    for resource in resources:
        key = Key(namespace if resource.namespaced else "", name)
        own = (
            binding
            for binding in hub.bindings.of_workload(resource.kind, *key)
            if group_of(binding.spec.resource.api_version) == group_of(resource.api_version)
        )
        binding, ownership = next(own, None), await _ownership(hub.api, resource, key)
        if binding or ownership:
            problems = await Inspector(hub).problems([binding]) if binding else {}
            return Found(resource, key, binding, ownership, next(iter(problems.values()), []))
    where = f" in namespace {quoted(namespace)}" if resources[0].namespaced else ""
    raise RestowError(f"found neither {quoted(workload)} nor a binding of it{where}")


async def decided_now(hub: Hub, rooms: Rooms, binding: Binding) -> pb.Decision:
    case = await hub.case(binding, progress=True)
    survey = await rooms.survey([case], always=True)
    group = group_at(binding, current_group(binding, survey.fleet, binding.state))
    record = record_of(outcome(case, survey, time.time()), hub.ledger)
    return explained(record, eligibility(binding, survey.fleet, case.facts, group))


async def _ownership(api: Api, resource: Resource, key: Key) -> Ownership | None:
    wire = JsonWire(partial(read_policy, view=Policy))
    try:
        subject = Subject.of(decode(await api.get(resource, key), dict))
        policies = await list_objects(api, CLUSTER_POLICIES, wire)
        if key.namespace:
            policies += await list_objects(api, POLICIES, wire, Scope(key.namespace))
    except ApiError:
        return None
    return decide_owner(subject, policies, Preemption(bool(await preemption_enabled(api))))
