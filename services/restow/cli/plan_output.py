"""Print the forecasts of restow plan."""

from restow.cli.bad_input import BadInput
from restow.cli.output import Output, print_json, print_table, print_warning, say, warn
from restow.fleet.forecasts import Plan
from restow.model.state import Shares
from restow.placement.messages import listed


def show(plan: Plan, output: Output, bad: BadInput, exact: bool) -> None:
    """If `exact` estimates were asked for, it says which clusters had none."""
    forecasts = plan.forecasts
    for line in plan.warnings:
        print_warning(line)
    if output == "json":
        print_json(
            [{"name": f.key.name, "reason": f.reason, "clusters": f.target} for f in forecasts]
        )
    elif forecasts:
        rows = [(f.key, f.reason, _text(f.shares), _text(f.target)) for f in forecasts]
        print_table(["binding", "result", "now", "planned"], rows)
    elif not bad:
        say("Nothing would be placed or moved.")
    lines = [f"{one.key}: {one.remark}" for one in forecasts if one.remark and not one.unreadable]
    if exact and plan.by_summary:
        lines.append(f"Judged by their summaries alone: {listed(plan.by_summary)}.")
    if lines and output == "table":
        say()
    for line in lines:
        (say if output == "table" else warn)(line)
    for one in forecasts:
        if one.unreadable:
            bad(one.remark)


def _text(shares: Shares) -> str:
    return ",".join(f"{name}={n}" if n else name for name, n in sorted(shares.items())) or "-"
