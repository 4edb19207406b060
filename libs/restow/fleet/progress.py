"""Read from the hub how far work that runs to completion has come.

The caches keep no statuses but for a few counts, so this reads both objects when it is asked.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from restow.fleet.bindings import resource_of
from restow.fleet.templates import Templates
from restow.fleet.workloads import Workload
from restow.interpreter.interpreter import Interpreter
from restow.interpreter.operations import InterpretError
from restow.kube.api import Api
from restow.model.binding import Binding
from restow.model.traits import Progress
from restow.model.view import Json, Tree, View, decode


class _Member(View):
    cluster_name: str = ""
    status: Any = None


class _Status(View):
    aggregated_status: tuple[_Member, ...] = ()


class _Reports(View):
    status: _Status = _Status()


async def with_progress(
    api: Api, templates: Templates, interpreter: Interpreter, binding: Binding, workload: Workload
) -> Workload:
    reference = binding.spec.resource
    tree = await templates.whole(binding) or {
        "apiVersion": reference.api_version,
        "kind": reference.kind,
        "metadata": {"namespace": reference.namespace, "name": reference.name},
    }
    reported = any(member.status for member in binding.status.aggregated_status)
    raw = await api.find(resource_of(binding.key), binding.key) if reported else None
    return await progressed(interpreter, workload, tree, raw)


async def progressed(
    interpreter: Interpreter, workload: Workload, tree: Tree, binding_json: Json | None
) -> Workload:
    """A member whose status is missing or cannot be interpreted is left out."""
    finished, progress = False, {}
    with suppress(InterpretError):
        finished = await interpreter.progress(tree) is Progress.FINISHED
    for member in decode(binding_json, _Reports).status.aggregated_status if binding_json else ():
        if member.status is not None:
            with suppress(InterpretError):
                copy = tree | {"status": member.status}
                progress[member.cluster_name] = await interpreter.progress(copy)
    return replace(workload, progress=progress, finished=finished)
