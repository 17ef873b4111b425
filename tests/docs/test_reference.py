"""The manual's links and paths resolve, and its reference leaves nothing out."""

import dataclasses
import re
from pathlib import Path

import pytest
import typer

import cbir
from cbir.cli import application
from cbir.engine import RANKERS
from cbir.features import DESCRIPTORS, DETECTORS
from cbir.measures.protocols import MEASURES
from cbir.neighbours import NEIGHBOURS

PROJECT = Path(__file__).parents[2]
DOCS = PROJECT / "docs"
PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", PROJECT / "data/README.md", *sorted(DOCS.rglob("*.md"))]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        yield (page.parent / file).resolve() if file else page, anchor


def words_of(text):
    """Return the words that stand in code spans."""
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]*)`", text))))


def commands(command, name="cbir"):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(PROJECT).as_posix())
def test_links_resolve(page):
    for file, anchor in links_of(page):
        assert file.exists(), file
        assert not anchor or anchor in anchors_of(file), (file, anchor)


def test_every_page_and_picture_is_linked():
    linked = {file for page in PAGES for file, _ in links_of(page) if file != page}
    assert {*DOCS.rglob("*.md"), *DOCS.glob("images/*")} <= linked


@pytest.mark.parametrize("name", ["architecture.md", "methods.md"])
def test_the_modules_that_are_named_exist(name):
    how_it_works = re.sub(r"\| File \| Holds \|.*?\n\n", "", prose_of(DOCS / name), flags=re.DOTALL)
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.json))`", how_it_works)
    assert len(paths) > 20
    assert [path for path in paths if not ((PROJECT / "cbir" / path).exists() or (PROJECT / path).exists())] == []


def test_every_command_and_option_is_in_the_reference_and_no_other():
    text, known = prose_of(DOCS / "reference/cli.md"), {"--help"}
    for name, command in commands(typer.main.get_command(application())):
        assert name in text
        for option in (each for each in command.params if each.param_type_name == "option"):
            known |= (spellings := {*option.opts, *option.secondary_opts})
            assert spellings & words_of(text), (name, spellings)
    assert {word for word in words_of(text) if word.startswith("--")} <= known


def test_every_public_name_is_in_the_reference():
    names = {*dir(cbir), *vars(cbir.Index)} - {"with_parts"}  # which only the package's own front ends call
    for record in (cbir.Hit, cbir.Identified, cbir.Match, cbir.Copy, cbir.Place):
        names |= {field.name for field in dataclasses.fields(record)}
    submodules = {path.stem for path in (PROJECT / "cbir").iterdir()}
    public = {name for name in names - submodules if not name.startswith("_")}
    assert public - words_of(prose_of(DOCS / "reference/api.md")) == set()


def test_every_method_is_in_the_reference():
    own = {name for table in (RANKERS, DETECTORS, DESCRIPTORS, NEIGHBOURS, MEASURES) for name in table}
    assert own - words_of(prose_of(DOCS / "methods.md")) == set()


def test_every_route_is_in_the_reference(library):
    web, text = pytest.importorskip("cbir.web"), prose_of(DOCS / "reference/http.md")
    paths = web.create_app(library[0], "a-long-enough-token", writable=True).openapi()["paths"]
    routes = {f"{verb.upper()} {path}" for path, verbs in paths.items() for verb in verbs}
    assert routes == set(re.findall(r"`([A-Z]+ /api/\S*)`", text))
