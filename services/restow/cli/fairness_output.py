"""Show tenants' seats: as they are, and as a dry run would leave them."""

import yaml

from restow.cli.output import print_table, say, table
from restow.fairness.commands import Preview, Usage


def print_usage(rows: list[Usage]) -> None:
    if rows:
        header = ["tenant", "shares", "seats", "seats now", "executing", "queued", "rejected"]
        print_table([*header, "level"], map(_usage_row, rows))
    else:
        say("No tenant has a share yet. `restow fairness --dry-run` shows what they would get.")


def _usage_row(row: Usage) -> list[object]:
    level = row.level + f" (shared by {row.tenants_in_level})" * (row.tenants_in_level > 1)
    counts = row.shares, row.seats, row.current_seats, row.executing, row.queued, row.rejected
    return [row.tenant, *counts, level]


def print_preview(preview: Preview) -> None:
    """The table is in comments, so that the whole output is still a manifest."""
    print(yaml.safe_dump_all(preview.objects, sort_keys=False), end="")
    rows = [
        [each.level, each.shares_before, each.shares_after, each.seats_before, each.seats_after]
        for each in preview.levels
    ]
    header = ["level", "shares before", "shares after", "seats before", "seats after"]
    seats = table(header, [["-" if cell is None else cell for cell in row] for row in rows])
    for line in [
        f"The server has {preview.total_seats} seats.",
        *seats.split("\n"),
        *preview.notes,
    ]:
        say(f"# {line}")
