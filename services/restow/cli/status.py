"""restow status"""

import sys
from typing import Annotated

from cyclopts import Parameter

from restow.cli.ask_flags import AskFlags
from restow.cli.flags import Namespace
from restow.cli.output import Output

_ASK = AskFlags()
_REFRESH = 1.0


async def status(
    *,
    namespace: Namespace = None,
    watch: Annotated[bool, Parameter(name=["--watch", "-w"])] = False,
    output: Output = "table",
    ask: AskFlags = _ASK,
) -> None:
    """Show the fleet: its clusters and their room, and what waits, moves or has a problem.

    Parameters
    ----------
    namespace
        List only the workloads of this namespace.
    watch
        Show it again whenever it changes.
    """
    import asyncio

    from restow.cli.status_output import show
    from restow.descheduler.grpc_service import StuckList, Wanted
    from restow.planner.live_hub import Inspector
    from restow.planner.status import Overview, overview, sources
    from restow.rpc.limits import CallError
    from restow.runtime.logs import configure_logs

    configure_logs(verbosity=-2)  # the output itself says which estimators do not answer
    scheduler = ask.scheduler_at()

    async def look() -> tuple[Overview, StuckList] | str:
        if estimator_client.pool and not scheduler:
            await estimator_client.pool.tried()
        try:
            known = await scheduler.sources() if scheduler else sources(hub, estimator_client)
            stuck = await ask.stuck(hub, estimator_client, Wanted(namespace or ""))
        except CallError as error:
            if not watch:
                raise
            return f"{error}. Trying again."
        if watch and not hub.live:
            return f"Lost touch with the hub at {hub.api.address}. Trying again."
        return await overview(hub, inspector, known, namespace or ""), stuck

    async with ask.consulting() as (hub, estimator_client):
        inspector = Inspector(hub)
        show(last := await look(), output, watch)
        while watch:
            await asyncio.sleep(_REFRESH)
            seen = await look()
            # A terminal is drawn anew in any case, so that its ages go on.
            if seen != last or (output == "table" and sys.stdout.isatty()):
                show(last := seen, output, watch)
