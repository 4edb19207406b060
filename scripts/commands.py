"""Write the flags in docs/reference/commands.md from the commands' own help."""

import io
from collections.abc import Iterator
from pathlib import Path

from cyclopts.help import HelpPanel
from rich.console import Console

from restow.cli.help import default_of, meaning, spelling, title_of
from restow.cli.main import build

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/commands.md"
MARK = "<!-- `make docs` writes the rest of this page from the commands' help. -->\n"


class Help:
    """What `restow WORDS --help` shows. Being its formatter, this sees just what users do."""

    def __init__(self, *words: str) -> None:
        self.words = words
        self.panels: list[HelpPanel] = []
        app = build(*words[:1])
        app.help_formatter = self
        app.help_print(list(words), console=Console(file=io.StringIO()))

    def render_usage(self, _console: object, _options: object, usage: object) -> None:
        self.usage = str(usage).strip()

    def render_description(self, _console: object, _options: object, description: object) -> None:
        self.description = str(getattr(description, "primary_renderable", "")).strip()

    def __call__(self, _console: object, _options: object, panel: HelpPanel) -> None:
        self.panels.append(panel)

    def below(self) -> Iterator["Help"]:
        for panel in self.panels:
            for entry in panel.entries if panel.format == "command" else ():
                if not entry.names[0].startswith("-"):
                    yield (inner := Help(*self.words, entry.names[0]))
                    yield from inner.below()


def page() -> str:
    lines, shared = [], {}
    for command in Help().below():
        if command.usage.endswith("COMMAND"):
            continue
        lines += f"## restow {' '.join(command.words)}", "", command.description, ""
        lines += "```", command.usage, "```", ""
        panels = {title_of(one): one for one in command.panels if one.format == "parameter"}
        own = [panels.pop(title) for title in ("Arguments", "Flags") if title in panels]
        lines += _table(own)
        if panels:
            links = (f"[{name.lower()}](#{name.lower().replace(' ', '-')})" for name in panels)
            lines += f"Shared flags: {', '.join(links)}.".replace("grpc]", "gRPC]"), ""
        for title, panel in panels.items():
            if shared.setdefault(title, _table([panel])) != _table([panel]):
                raise ValueError(f"the flags under {title!r} differ between commands")
    lines += "## Shared flags", ""
    for title, table in shared.items():
        lines += f"### {title}", "", *table
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(lines)


def _table(panels: list[HelpPanel]) -> list[str]:
    rows = [
        (f"`{spelling(entry)}`", default_of(entry).replace("*", "`*`"), meaning(entry))
        for panel in panels
        for entry in panel.entries
    ]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return ["| Flag | Default | Meaning |", "|---|---|---|", *lines, ""] if rows else []


if __name__ == "__main__":
    PAGE.write_text(page())
