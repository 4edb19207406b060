"""restow plan"""

import time
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from restow.cli import flags
from restow.cli.grpc_flags import EstimatorFlags
from restow.cli.output import BadInput, Output, print_json, print_table, print_warning, say, warn
from restow.model.errors import InputError

if TYPE_CHECKING:
    from restow.model.state import Shares
    from restow.planner.plan import Forecast, Plan

_ESTIMATORS = EstimatorFlags()


async def plan(
    *,
    files: flags.Files | None = None,
    snapshot: Annotated[tuple[str, ...], Parameter(show_default=False, metavar="FILE")] = (),
    member_snapshot: flags.MemberSnapshots = (),
    without: Annotated[tuple[str, ...], Parameter(show_default=False, metavar="CLUSTER")] = (),
    independent: bool = False,
    namespace: flags.Namespace = None,
    preemption: bool | None = None,
    output: Output = "table",
    hub: flags.KubeFlags = flags.DEFAULT_KUBE,
    enable_scheduler_estimator: bool = True,
    estimators: EstimatorFlags = _ESTIMATORS,
) -> int:
    """Say where bindings, or workloads with their policies, would go. Changes nothing.

    Exits with 1 if something does not fit or an override fails, and with 2 on bad input.

    Parameters
    ----------
    snapshot
        Read the hub from a file of its Cluster objects, with any bindings and policies.
    without
        Plan as if this cluster were lost. With no files, plan for all that runs there.
    independent
        Judge each input against the untouched fleet, rather than after those before it.
    namespace
        The namespace of objects that name none. By default the kubeconfig's, or else `default`.
    preemption
        Whether policies may preempt. By default as the hub's propagator says, or else no.
    enable_scheduler_estimator
        Ask a live hub's estimators, unless member snapshots are given.
    """
    from restow.estimates.sources import OfflineEstimators
    from restow.interpreter.authoring.files import take_in
    from restow.interpreter.interpreter import Interpreter
    from restow.manifests.files import read_manifests
    from restow.planner.plan import forecast
    from restow.planner.source import saved_hub

    if not (files or without):
        raise InputError("give the bindings, workloads or policies to plan with -f FILE")
    if snapshot and hub != flags.DEFAULT_KUBE:
        raise InputError("give only one of --snapshot and --kubeconfig")
    manifests, now = read_manifests(files or (), bad := BadInput()), time.time()
    if files and not manifests:
        if bad:
            return 2
        raise InputError(f"{', '.join(files)}: no objects")
    async with AsyncExitStack() as stack:
        enter, asked = stack.enter_async_context, None
        if snapshot:
            source = saved_hub(snapshot, await enter(Interpreter()), now, bad)
        else:
            # A plan from files starts faster without these.
            from restow.hub.informers import watching_hub
            from restow.planner.live_hub import estimators_of, read_hub_state
            from restow.runtime.logs import configure_logs

            configure_logs(verbosity=-2)  # the output itself says which estimators do not answer
            api = await enter(hub.connect())
            live = await enter(watching_hub(api, patient=False, all_workloads=False))
            if enable_scheduler_estimator and not member_snapshot:
                asked = await enter(estimators_of(live, estimators.settings()))
            source, namespace = await read_hub_state(live), namespace or api.connection.namespace
        take_in(source.interpreter.tiers, manifests, bad)
        found = await forecast(
            manifests,
            source,
            asked
            or OfflineEstimators(flags.read_member_snapshots(member_snapshot, source.fleet.index)),
            now,
            namespace=namespace or "default",
            without=without,
            independent=independent,
            preemption=preemption,
            bad=bad,
        )
    _show(found, output, bad, exact=bool(member_snapshot or asked))
    return 2 if bad else int(any(one.fails for one in found.forecasts))


def _show(plan: "Plan", output: Output, bad: BadInput, exact: bool) -> None:
    """Print the plan. With `exact`, also name the clusters that had no exact estimate."""
    from restow.scheduling.messages import listed

    forecasts = plan.forecasts
    for line in plan.warnings:
        print_warning(line)
    if output == "json":
        print_json([*map(_document, forecasts)])
    elif forecasts:
        rows = [(f.key, f.reason, _text(f.shares), _text(f.target)) for f in forecasts]
        print_table(["binding", "result", "now", "planned"], rows)
    elif not bad:
        say("Nothing would be placed or moved.")
    lines = [f"{one.key}: {one.remark}" for one in forecasts if one.remark and not one.unreadable]
    lines += (f"{one.key}: warning: {warning}" for one in forecasts for warning in one.warnings)
    if exact and plan.by_summary:
        lines.append(f"Judged by their summaries alone: {listed(plan.by_summary)}.")
    if lines and output == "table":
        say()
    for line in lines:
        (say if output == "table" else warn)(line)
    for one in forecasts:
        if one.unreadable:
            bad(one.remark)


def _document(one: "Forecast") -> dict[str, object]:
    problems = {"problems": one.problems, "presentProblems": one.present_problems}
    planned = {"name": one.key.name, "reason": one.reason, "clusters": one.target}
    return {**planned, **{name: found for name, found in problems.items() if found}}


def _text(shares: "Shares") -> str:
    return ",".join(f"{name}={n}" if n else name for name, n in sorted(shares.items())) or "-"
