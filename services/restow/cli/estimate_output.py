"""Print the answers of restow estimate."""

from collections.abc import Sequence

import msgspec

from restow.capacity.request import Estimate, EstimateRequest, Reason
from restow.cli.bad_input import BadInput
from restow.cli.output import Output, print_json, print_table, say
from restow.member.offline import Answered, Asked


def show(results: Sequence[Answered], output: Output, bad: BadInput) -> None:
    answered = [(each, answer) for each, answer in results if isinstance(answer, Estimate)]
    if output == "json" and answered:
        trees = [_tree(each, answer) for each, answer in answered]
        print_json(trees if len(results) > 1 else trees[0])
    elif output == "table":
        for index, (each, answer) in enumerate(answered):
            if index:
                say()
            _show(each, answer)
    for each, error in results:
        if not isinstance(error, Estimate):
            bad(f"{each.manifest}: {error}")


def _tree(workload: Asked, answer: Estimate) -> dict[str, object]:
    manifest = workload.manifest
    named = {"kind": manifest.kind, "namespace": workload.namespace, "name": manifest.name}
    return {**named, **msgspec.to_builtins(answer)}


def _show(workload: Asked, answer: Estimate) -> None:
    unit = "replica" if isinstance(workload.ask, EstimateRequest) else "set"
    fit = f"{unit} fits" if answer.max_replicas == 1 else f"{unit}s fit"
    how = "exact" if answer.exact else "inexact"
    name = f"{workload.manifest.kind} {workload.namespace}/{workload.manifest.name}"
    say(f"{name}: {answer.max_replicas} more {fit} ({how})")
    if answer.pool_replicas:
        say(f"Node pools could add room for {answer.pool_replicas} more.")
    if answer.reasons:
        say()
        print_table(
            ["rule", "nodes ruled out", "allows", "binds", "why"], map(_row, answer.reasons)
        )
    if answer.doubts:
        say()
    for doubt in answer.doubts:
        say(f"Inexact: {doubt.message}")


def _row(reason: Reason) -> Sequence[object]:
    allows = "-" if reason.limit is None else reason.limit
    return reason.rule, reason.nodes or "-", allows, "yes" if reason.binds else "-", reason.message
