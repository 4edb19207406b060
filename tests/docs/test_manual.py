"""The manual leads nowhere that is not there, and its reference leaves nothing out."""

import ast
import importlib.util
import re
import runpy
import shlex
from pathlib import Path

import pytest
from cyclopts import CycloptsError

from restow.cli.main import as_kubectl_reads, build

ROOT = Path(__file__).parents[2]
PAGES = {page: page.read_text() for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", FENCED.sub("", PAGES[page]), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    for target in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", FENCED.sub("", PAGES[page])):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def found_in(pattern, *globs):
    files = (file for glob in globs for file in ROOT.glob(glob) if "_pb2" not in file.name)
    return {name for file in files for name in re.findall(pattern, file.read_text())}


def defined_in(scope):
    """The names that a module defines, with those of its classes as `Class.method`."""
    for node in scope.body:
        match node:
            case ast.ClassDef(name=name):
                yield from (name, *(f"{name}.{inner}" for inner in defined_in(node)))
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                yield name
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    reached = {target for target, _ in links(ROOT / "README.md")}
    pages = (page for page in PAGES if page.parent != ROOT)
    assert [page.name for page in pages if reached.isdisjoint((page, page.parent))] == []


def test_the_readme_links_the_concepts_before_it_says_binding():
    introduction, _, _ = PAGES[ROOT / "README.md"].partition("binding")
    assert "](docs/concepts.md)" in introduction


def test_every_module_that_the_manual_runs_or_imports_is_there():
    text = "".join(PAGES.values())
    modules = set(re.findall(r"(?:python -m|^from) ((?:tests|restow)\.[\w.]+)", text, re.MULTILINE))
    assert len(modules) > 10
    assert [name for name in modules if not importlib.util.find_spec(name)] == []


def test_each_name_in_the_code_walks_is_defined_in_the_file_that_it_links():
    page = ROOT / "docs/reference/code-walks.md"
    named = re.findall(r"\[`([^`]+)`\]\(([^)]+\.py)\)", PAGES[page])
    missing = [
        (name, path)
        for name, path in named
        if not (file := page.parent / path).exists()
        or name not in defined_in(ast.parse(file.read_text()))
    ]
    assert len(named) == PAGES[page].count(".py)") > 40
    assert missing == []


def test_the_flags_in_the_reference_are_those_of_the_commands():
    script = runpy.run_path(str(ROOT / "scripts/commands.py"))
    assert script["PAGE"].read_text() == script["page"](), "run `make docs`"


def test_every_command_line_in_the_manual_parses():
    blocks = (block for text in PAGES.values() for block in FENCED.findall(text))
    scripts = "".join(text for language, text in blocks if language in ("sh", "console"))
    lines = re.findall(r"^(?:\$ )?restow ([^#&|>\n]*)", scripts.replace("\\\n", ""), re.MULTILINE)
    app, refused = build(), []
    for line in lines:
        try:
            app.parse_args(as_kubectl_reads(shlex.split(line)), exit_on_error=False)
        except CycloptsError as error:
            refused.append((line, str(error)))
    assert len(lines) > 30
    assert refused == []


@pytest.mark.parametrize(
    ("page", "pattern", "source"),
    [
        ("annotations", r'"(restow\.dev/[a-z-]{2,})"', "[ls]*/restow/**/*.py"),
        (
            "metrics",
            r'\b(?:Counter|Gauge|Histogram|GaugeMetricFamily)\(\s*"([a-z0-9]+_\w+)"',
            "[ls]*/restow/**/*.py",
        ),
        ("grpc-api", r"\brpc (\w+)\(", "protos/**/*.proto"),
    ],
)
def test_the_reference_has_every_name_that_the_source_has(page, pattern, source):
    text = PAGES[ROOT / f"docs/reference/{page}.md"]
    names = found_in(pattern, source)
    assert len(names) > 5
    assert [name for name in names if not re.search(f"`{name}(_total)?`", text)] == []
