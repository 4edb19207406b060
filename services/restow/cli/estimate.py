"""restow estimate"""

from typing import Annotated

from cyclopts import Parameter

from restow.cli.bad_input import BadInput
from restow.cli.flags import Address, File, Files, KubeFlags, Name, Namespace
from restow.cli.grpc_flags import DialFlags
from restow.cli.output import Output, print_warning
from restow.model.errors import InputError, blaming

_MEMBER, _DIAL = KubeFlags(), DialFlags()


async def estimate(
    *,
    files: Files,
    snapshot: Annotated[tuple[str, ...], Parameter(show_default=False, metavar="FILE")] = (),
    estimator: Address = None,
    member: KubeFlags = _MEMBER,
    namespace: Namespace = None,
    node_pools: File = None,
    output: Output = "table",
    cluster_name: Name = "",
    dial: DialFlags = _DIAL,
) -> int:
    """Say how many more replicas of each workload fit in a cluster, and why no more.

    Parameters
    ----------
    snapshot
        Read the cluster from what `restow snapshot` saved or `kubectl get -A` printed.
    estimator
        Ask the estimator that runs at this address.
    namespace
        The namespace of workloads that name none. By default the kubeconfig's, or else `default`.
    node_pools
        A file of the nodes that an autoscaler can add. Their room is shown apart.
    cluster_name
        The member that the estimator must be serving.
    """
    from restow.cli.estimate_output import show
    from restow.kube.kubeconfig import load_connection
    from restow.manifests.files import read_manifests
    from restow.member import offline
    from restow.member.pools import read_pools
    from restow.member.snapshot import read_snapshot
    from restow.runtime.address import parse_address

    if sum(map(bool, (snapshot, estimator, member != _MEMBER))) > 1:
        raise InputError("give only one of --snapshot, --estimator and --kubeconfig")
    if estimator and node_pools:
        raise InputError("a running estimator has its own --node-pools; leave it out here")
    manifests, pools = read_manifests(files, bad := BadInput()), read_pools(node_pools)
    cluster = None if snapshot or estimator else load_connection(member.kubeconfig, member.context)
    home = namespace or (cluster.namespace if cluster else "default")
    if not (workloads := await offline.read_workloads(manifests, home, bad, print_warning)):
        if bad:
            return 2
        raise InputError(f"{', '.join(files)}: no workload with a pod template")
    if estimator:
        with blaming("--estimator"):
            address = parse_address(estimator)
        timeout = dial.scheduler_estimator_timeout
        results = await offline.ask_all(address, workloads, dial.dialer(), timeout, cluster_name)
    elif cluster:
        from restow.capacity.inventory import Inventory
        from restow.kube.api import Api  # a snapshot is read faster without the API client
        from restow.member.live import Member

        async with Api(cluster) as api:
            await (live := Member(api, Inventory(pools=pools))).load()
        offline.add_companions(live.inventory, manifests, home, bad)
        results = offline.answer_all(live.inventory, workloads, live.qualified)
    else:
        inventory = read_snapshot(snapshot, pools)
        if not inventory.pod_identities():
            print_warning(f"{', '.join(snapshot)} has no pods, so every node counts as empty")
        offline.add_companions(inventory, manifests, home, bad)
        results = offline.answer_all(inventory, workloads)
    show(results, output, bad)
    return 2 if bad else 0
