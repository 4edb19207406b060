"""Print the findings of restow audit."""

from collections.abc import Iterator, Sequence

from restow.cli.output import Output, print_json, print_table, say
from restow.planner.audit import Finding


def show(findings: Sequence[Finding], total: int, output: Output) -> None:
    if output == "json":
        print_json([_tree(finding) for finding in findings])
        return
    if findings:
        header = ["binding", "cluster", "share", "fits", "restow would", "why"]
        print_table(header, (row for finding in findings for row in _rows(finding)))
        say()
    changed = sum(finding.target != finding.shares for finding in findings)
    say(f"Bindings: {total} checked, {len(findings)} listed, {changed} Restow would change.")


def _tree(finding: Finding) -> dict[str, object]:
    return {
        **finding.binding._asdict(),
        "clusters": finding.shares,
        "misfits": [misfit._asdict() for misfit in finding.misfits],
        "target": finding.target,
        "action": finding.action,
    }


def _rows(finding: Finding) -> Iterator[Sequence[object]]:
    if not finding.misfits:
        yield finding.binding, "-", "-", "-", finding.action, "-"
    for cluster, share, fits, why in finding.misfits:
        yield finding.binding, cluster, share, fits, finding.action, why
