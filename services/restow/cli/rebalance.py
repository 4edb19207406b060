"""restow rebalance"""

from typing import Annotated

from cyclopts import Parameter

from restow.cli.flags import DEFAULT_KUBE, KubeFlags, Namespace, Selector
from restow.cli.output import Output, print_error, print_json, print_warning, say
from restow.model.errors import InputError


async def rebalance(
    *workloads: str,
    selector: Selector = None,
    namespace: Namespace = None,
    all_namespaces: Annotated[bool, Parameter(name=["--all-namespaces", "-A"])] = False,
    dry_run: bool = False,
    output: Output = "table",
    hub: KubeFlags = DEFAULT_KUBE,
) -> int:
    """Divide workloads' replicas afresh. New pods become ready before old ones go.

    Parameters
    ----------
    workloads
        KIND/NAME, such as deployment/web.
    selector
        The labels of the workloads, such as team=shop,tier!=db.
    namespace
        By default the kubeconfig's.
    all_namespaces
        With --selector, look in every namespace.
    dry_run
        Only list the workloads.
    """
    from restow.admin import rebalance as rebalancing

    if bool(workloads) == (selector is not None):
        raise InputError("give either KIND/NAME, such as deployment/web, or --selector")
    if all_namespaces and (workloads or namespace):
        raise InputError("--all-namespaces goes with --selector, and without --namespace")
    done = []
    async with hub.connect() as api:
        where = "" if all_namespaces else namespace or api.connection.namespace
        if selector is None:
            bindings = await rebalancing.named(api, where, list(workloads))
        else:
            bindings = await rebalancing.selected(api, where, selector)
        errors = [None] * len(bindings) if dry_run else await rebalancing.trigger(api, bindings)
        for binding, error in zip(bindings, errors, strict=True):
            kind, key = binding.spec.resource.kind, binding.spec.resource.key
            if error:
                print_error(f"{kind} {key}: {error}")
                continue
            done.append({"kind": kind, **key._asdict()})
            if output == "table":
                say(f"{kind} {key} {'would' if dry_run else 'will'} be divided afresh.")
        for scope in await rebalancing.pauses_over(api, bindings):
            print_warning(f"{scope} is paused, so moves there wait for `restow resume`")
    if output == "json":
        print_json(done)
    return int(len(done) < len(bindings))
