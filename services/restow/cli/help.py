"""Lay help out as plain text. No flag's name is ever broken, so it can be searched and copied."""

import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cyclopts.help import HelpEntry, HelpPanel
    from rich.console import Console, ConsoleOptions

_WIDEST = 100


class PlainHelp:
    def render_usage(self, console: "Console", _: "ConsoleOptions", usage: object) -> None:
        console.out(f"Usage: {usage}", highlight=False)

    def __call__(self, console: "Console", options: "ConsoleOptions", panel: "HelpPanel") -> None:
        if not panel.entries:
            return
        width, lines = max(min(options.max_width, _WIDEST), 40), [f"{title_of(panel)}:"]
        for entry in panel.entries:
            text = meaning(entry)
            if default := default_of(entry):
                text += f" Default: {default}."
            if panel.format == "command":
                first, rest = f"  {spelling(entry):<12} ", " " * 15
            else:
                lines.append(f"  {spelling(entry)}")
                first = rest = " " * 6
            lines += textwrap.wrap(
                text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
            )
        console.out(*lines, "", sep="\n", highlight=False)


def title_of(panel: "HelpPanel") -> str:
    return "Flags" if panel.title == "Parameters" else str(panel.title)


def spelling(entry: "HelpEntry") -> str:
    if entry.positional_label:
        return entry.positional_label
    value = "|".join(entry.choices) if entry.choices else entry.metavar
    names = ", ".join([*entry.shorts, *entry.names])
    return names + (value if value.startswith("[=") else f" {value}") if value else names


def meaning(entry: "HelpEntry") -> str:
    text = getattr(entry.description, "primary_renderable", entry.description)
    needed = entry.required and not entry.positional_label
    return " ".join(str(text).split()) + " Required." * needed


def default_of(entry: "HelpEntry") -> str:
    """The default to show. Empty for a flag that is off or empty unless given."""
    default = entry.default or ""
    return {"False": "", '""': "", "()": "", "[]": "", "True": "true"}.get(default, default)
