"""Print the forecasts of restow plan."""

from restow.cli.bad_input import BadInput
from restow.cli.output import Output, print_json, print_table, print_warning, say, warn
from restow.model.state import Shares
from restow.planner.plan import Forecast, Plan
from restow.scheduling.messages import listed


def show(plan: Plan, output: Output, bad: BadInput, exact: bool) -> None:
    """If `exact` estimates were asked for, it says which clusters had none."""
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


def _document(one: Forecast) -> dict[str, object]:
    problems = {"problems": one.problems, "presentProblems": one.present_problems}
    planned = {"name": one.key.name, "reason": one.reason, "clusters": one.target}
    return {**planned, **{name: found for name, found in problems.items() if found}}


def _text(shares: Shares) -> str:
    return ",".join(f"{name}={n}" if n else name for name, n in sorted(shares.items())) or "-"
