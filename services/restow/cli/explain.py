"""restow explain"""

from restow.cli.ask_flags import AskFlags
from restow.cli.flags import Namespace
from restow.cli.output import Output

_ASK = AskFlags()


async def explain(
    workload: str, /, *, namespace: Namespace = None, output: Output = "table", ask: AskFlags = _ASK
) -> None:
    """Say why a workload is where it is: its policy, its recent decisions, and what is stuck.

    Parameters
    ----------
    workload
        KIND/NAME, such as deployment/web.
    namespace
        By default the kubeconfig's.
    """
    from restow.cli.explain_output import show
    from restow.descheduler.grpc_service import StuckList, Wanted
    from restow.runtime.logs import configure_logs
    from restow.scheduler.explain import decided_now, find

    configure_logs(verbosity=-2)  # the output itself says which estimators do not answer
    scheduler = ask.scheduler_at()
    async with ask.connect() as api:
        namespace = namespace or api.connection.namespace
    # Only a decision that is worked out here needs the reservations of all the other bindings.
    for scope in (namespace, "") if scheduler else ("",):
        async with ask.consulting(scope, deciding=not scope) as (hub, estimator_client):
            found = await find(hub, workload, namespace)
            if (binding := found.binding) is None or binding.spec.placement is None:
                show(found, [], StuckList([]), output, asked=False, recorded=False)
                return
            made = await scheduler.decisions(binding.spec.resource) if scheduler else []
            if made or not scope:
                decisions = made or [await decided_now(hub, estimator_client, binding)]
                wanted = Wanted(found.key.namespace, found.resource.kind, found.key.name)
                stuck = (
                    await ask.stuck(hub, estimator_client, wanted)
                    if binding.is_workload
                    else StuckList([])
                )
                break
    assert binding
    there = [name for name in stuck.unknown_clusters if name in binding.shares]
    stuck = StuckList(stuck.entries, stuck.omitted, there)
    show(found, decisions, stuck, output, asked=scheduler is not None, recorded=bool(made))
