"""What the structure of an object tells about a kind that nobody has described."""

from collections.abc import Iterator

from restow.interpreter.replicas import claim_templates
from restow.model.view import Tree

_MAX_DEPTH = 8
_SCHEDULES = ("schedule", "schedules", "cron")
_OF_A_CRON_JOB = ("workflowSpec", "template", "concurrencyPolicy")
_OF_A_STATEFUL_SET = ("podManagementPolicy", "ordinals")


def ends(pod_spec: Tree) -> bool:
    return pod_spec.get("restartPolicy") in ("Never", "OnFailure")


def pod_specs_in(tree: Tree) -> list[Tree]:
    spec = tree.get("spec")
    return list(_pod_specs(spec, _MAX_DEPTH)) if isinstance(spec, dict) else []


def apparent_traits(tree: Tree, has_status: bool) -> dict[str, bool]:
    """By the field of `Traits`. A kind without a status is only a template for others."""
    spec = tree.get("spec")
    if not isinstance(spec, dict):
        return {}
    pod_specs = pod_specs_in(tree)
    is_periodic = any(spec.get(name) for name in _SCHEDULES)
    # A kind with `replicas` replaces the pods that end, as a pool of CI runners does.
    if has_status and pod_specs and all(map(ends, pod_specs)) and "replicas" not in spec:
        if is_periodic:
            return {"starts_jobs": True}
        policy = spec.get("runPolicy")
        switches = spec, policy if isinstance(policy, dict) else {}
        is_suspended = any(each.get("suspend") is True for each in switches)
        return {"runs_to_completion": True, "indivisible": True, "suspended": is_suspended}
    has_job = "jobTemplate" in spec or (not pod_specs and any(map(spec.get, _OF_A_CRON_JOB)))
    if has_status and is_periodic and has_job:
        return {"starts_jobs": True}
    has_identity = any(name in spec for name in _OF_A_STATEFUL_SET) or (
        pod_specs and ("serviceName" in spec or claim_templates(tree))
    )
    return {"ordered": True} if has_identity else {}


def _pod_specs(tree: Tree, depth: int, policy: object = None) -> Iterator[Tree]:
    """Some operators keep the restart policy beside the template, and copy it in."""
    policy = tree.get("restartPolicy") or policy
    if isinstance(tree.get("containers"), list):
        yield tree | {"restartPolicy": policy}
    elif depth:
        for value in tree.values():
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    yield from _pod_specs(inner, depth - 1, policy)
