"""A RuntimeClass adds overhead, a node selector and tolerations to its pods."""

from msgspec.structs import replace

from restow.capacity.pods.resources import pairs
from restow.capacity.request import Inexactness, Reason
from restow.capacity.store.objects import ObjectTable
from restow.model.admission import RuntimeClass
from restow.model.pod import PodSpec


def apply(
    objects: ObjectTable, spec: PodSpec, inexact: list[Inexactness]
) -> tuple[PodSpec, Reason | None]:
    name = spec.runtime_class_name
    found = objects.named(RuntimeClass).get(name)
    if name and not found:
        inexact.append(Inexactness.missing(f"RuntimeClass {name}"))
        return spec, None
    if not found or (spec.overhead and pairs(spec.overhead) != pairs(found.overhead.pod_fixed)):
        message = "the pod sets an overhead that is not that of its RuntimeClass"
        return spec, Reason.refusal("runtime-class", name, message)
    selector = found.scheduling.node_selector
    for key, value in sorted(selector.items()):
        if spec.node_selector.get(key, value) != value:
            message = f"RuntimeClass {name} and the pod select different values of {key}"
            return spec, Reason.refusal("runtime-class", name, message)
    admitted = replace(
        spec,
        overhead=found.overhead.pod_fixed,
        node_selector=spec.node_selector | selector,
        tolerations=spec.tolerations + found.scheduling.tolerations,
    )
    return admitted, None
