"""The rendered book: small and on another dataset in `make test`, whole in `make test-all`."""

import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock
from urllib.parse import unquote, urlparse

import pandas as pd
import papermill
import pytest
from bs4 import BeautifulSoup
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from xnn_lib.cli import main

ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
PHONE_VIEWPORT = {"width": 390, "height": 800}


def read_book_sources():
    paths = [*(ROOT / "book").rglob("*"), *(ROOT / "notebooks").rglob("*")]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def make_parameter_flags(parameters):
    return [str(argument) for pair in parameters.items() for argument in ("-p", *pair)]


def open_chapter(page, html_directory, chapter):
    page.goto((html_directory / "notebooks" / f"{chapter}.html").as_uri())


@contextmanager
def reuse_kernels():
    """Run each thread's notebooks in one kernel, since imports are most of a small chapter's time.

    Variables and history are cleared between notebooks. The whole book uses separate kernels.
    """
    execute_notebook = papermill.execute_notebook
    managers = {}

    def execute_in_shared_kernel(*arguments, kernel_manager_class, **options):
        thread_id = threading.get_ident()
        if thread_id not in managers:
            managers[thread_id] = kernel_manager_class(kernel_name=options["kernel_name"])
        manager = managers[thread_id]
        notebook = execute_notebook(*arguments, km=manager, **options)
        reset_cell = new_code_cell("get_ipython().reset(new_session=True)")
        NotebookClient(new_notebook(cells=[reset_cell]), km=manager).execute()
        return notebook

    try:
        with mock.patch.object(papermill, "execute_notebook", execute_in_shared_kernel):
            yield
    finally:
        for manager in managers.values():
            run_sync(manager.shutdown_kernel)(now=True)


@pytest.fixture(scope="module", params=["small", pytest.param("whole", marks=pytest.mark.slow)])
def html_directory(request, tmp_path_factory, make_customers):
    sources = read_book_sources()
    output_directory = ROOT / "_build"
    parameters = {}
    if request.param == "small":
        output_directory = tmp_path_factory.mktemp("book")
        X, _, score = make_customers(700)
        csv_path = output_directory / "table.csv"
        risk = pd.cut(score, 3, labels=["low", "$mid", "*high*"])
        X.assign(risk=risk).to_csv(csv_path, index=False)
        parameters = {
            "table": csv_path,
            "file": csv_path,
            "target": "risk",
            "max_rows": 600,
            "widths": "16,8",
            "expansion": 1,
            "n_seeds": 2,
            "values": "0.01,1",
        }
    arguments = ["book", "--out", str(output_directory), *make_parameter_flags(parameters)]
    with reuse_kernels() if request.param == "small" else nullcontext():
        assert main(arguments) == 0
    assert read_book_sources() == sources
    return output_directory / "html"


@pytest.fixture(scope="module")
def documents(html_directory):
    paths = [*html_directory.glob("notebooks/*.html"), *html_directory.glob("book/**/*.html")]
    assert len(paths) > 25
    return {path: BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser") for path in paths}


@pytest.fixture(scope="module")
def executed_notebooks(html_directory):
    assert len(CHAPTERS) >= 20
    directory = html_directory.parent / "executed"
    return {name: (directory / f"{name}.ipynb").read_text(encoding="utf-8") for name in CHAPTERS}


def test_book_has_index_page(html_directory):
    assert (html_directory / "index.html").exists()


def test_relative_links_resolve(documents):
    for path, soup in documents.items():
        for element in soup.select("a[href], img[src], script[src], link[href]"):
            url = urlparse(element.get("href") or element.get("src"))
            if url.scheme:
                continue
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            assert target.exists(), (path.name, url.path)
            if url.fragment and target in documents and element.find_parent("article"):
                assert documents[target].find(id=unquote(url.fragment)), (path.name, url)


def test_images_have_alternative_text(documents):
    images = [image for soup in documents.values() for image in soup.select("article img")]
    assert len(images) > 20
    assert [image["src"][:80] for image in images if len(image["alt"].split()) <= 3] == []


def test_chapter_links_to_its_notebook(html_directory, documents):
    for chapter in CHAPTERS:
        soup = documents[html_directory / "notebooks" / f"{chapter}.html"]
        assert soup.select(f"a[href$='{chapter}.ipynb']"), chapter


def test_prose_contains_no_nan(documents):
    for path, soup in documents.items():
        prose = " ".join(paragraph.text for paragraph in soup.select("article p"))
        assert not re.search(r"\bnan\b", prose), path.name


def test_page_shows_every_input_note(html_directory, executed_notebooks):
    for chapter, text in executed_notebooks.items():
        html = (html_directory / "notebooks" / f"{chapter}.html").read_text(encoding="utf-8")
        assert html.count("<strong>Note.") == text.count("<strong>Note."), chapter


def test_reference_keeps_trailing_underscores(html_directory, documents):
    soup = documents[html_directory / "book" / "manual" / "api.html"]
    names = {name.text for name in soup.select("article li strong")}
    assert {"rules_", "feature_importances_"} <= names


def test_reference_has_no_accidental_numbered_list(html_directory, documents):
    assert documents[html_directory / "book" / "manual" / "api.html"].select("article dd ol") == []


def test_every_solution_passes_its_check(executed_notebooks):
    expected = {name: text.count('"solution"') for name, text in executed_notebooks.items()}
    actual = {name: text.count("That is right.") for name, text in executed_notebooks.items()}
    assert sum(expected.values()) >= 50
    assert actual == expected


@pytest.mark.parametrize(
    "paper, item_type, count",
    [
        ("xnntab", "Table", 6),
        ("xnntab", "Figure", 2),
        ("interpretabnet", "Table", 5),
        ("interpretabnet", "Figure", 13),
    ],
)
def test_scorecard_lists_every_item_of_paper(html_directory, documents, paper, item_type, count):
    section = documents[html_directory / "notebooks" / "scorecard.html"].find("section", id=paper)
    link_text = " | ".join(link.text for link in section.select("td a"))
    numbers = set(map(int, re.findall(rf"{item_type} (\d+)", link_text)))
    assert numbers == set(range(1, count + 1))


def test_pages_render_offline_at_phone_width(documents, page):
    page.set_viewport_size(PHONE_VIEWPORT)
    for path, soup in documents.items():
        page.goto(path.as_uri())
        if soup.select("article .math"):
            page.wait_for_selector("mjx-container", state="attached")
            page.evaluate("MathJax.startup.promise.then(() => document.fonts.ready).then(() => 0)")
            assert page.locator("mjx-merror").count() == 0, path.name
        assert page.evaluate("document.documentElement.scrollWidth") <= 391, path.name
    assert page.problems == []


@pytest.mark.parametrize("chapter", ["interpretabnet_results", "scorecard", "speed"])
def test_widest_tables_fit_laptop_width(html_directory, page, chapter):
    page.set_viewport_size({"width": 1280, "height": 800})
    open_chapter(page, html_directory, chapter)
    tables = page.locator(".xnn, article table.table")
    overflows = tables.evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)")
    assert max(overflows) <= 1


def test_image_enlarges_on_phone(html_directory, page):
    page.set_viewport_size(PHONE_VIEWPORT)
    open_chapter(page, html_directory, "interpretabnet_results")
    page.locator("[data-xnn] img").click()
    assert page.locator("dialog[open] img").bounding_box()["width"] > 750
    page.get_by_role("button", name="Close", exact=True).click()
    assert page.locator("dialog[open]").count() == 0


def test_wide_table_scrolls_under_fixed_row_headers(html_directory, page):
    page.set_viewport_size(PHONE_VIEWPORT)
    open_chapter(page, html_directory, "interpretabnet_results")
    container = page.locator("#interpretabnet-table-1-accuracy .xnn").nth(1)
    assert container.evaluate("e => e.previousElementSibling.checkVisibility()")  # the scroll hint
    row_header = container.locator("tbody th").first
    initial_x = row_header.bounding_box()["x"]
    assert container.evaluate("e => { e.scrollLeft = 999; return e.scrollLeft }") > 50
    assert row_header.bounding_box()["x"] == pytest.approx(initial_x, abs=2)


def test_downloaded_chapter_is_self_contained(html_directory, page):
    open_chapter(page, html_directory, "tabnet")
    with page.expect_download() as download:
        page.locator("a[href$='tabnet.ipynb']").first.dispatch_event("click")
    assert download.value.suggested_filename == "tabnet.ipynb"
    text = download.value.path().read_text(encoding="utf-8")
    assert "](data:image/svg+xml;base64," in text
    assert "{figure}" not in text
    assert "parameters" in json.loads(text)["cells"][0]["metadata"]["tags"]


def test_copy_button_strips_prompts(html_directory, page):
    page.goto((html_directory / "book" / "manual" / "api.html").as_uri())
    page.evaluate("document.addEventListener('copy', () => window.copied = `${getSelection()}`)")
    page.locator(".doctest:has-text('agreement') .copybtn").dispatch_event("click")
    assert page.evaluate("window.copied").split("\n")[:3] == [
        "from xnn_lib.studies.auditing import agreement",
        "agreement([0b011, 0b100], [0b001, 0b100])",
    ]


def test_search_ranks_heading_of_paper_table_first(html_directory, page):
    page.goto((html_directory / "search.html").as_uri() + "?q=XNNTab+Table+2")
    page.locator("#search-results li a").first.click()
    page.wait_for_selector(":target", state="attached")
    assert page.locator("section:has(> :target) > h2").inner_text().startswith("XNNTab Table 2:")


def test_search_finds_chapter_by_term(html_directory, page):
    page.goto((html_directory / "search.html").as_uri() + "?q=sparsemax")
    assert page.wait_for_selector("#search-results a[href*='tabnet']").is_visible()


def test_model_display_is_transparent_in_dark_mode(html_directory, page):
    page.emulate_media(color_scheme="dark")
    open_chapter(page, html_directory, "welcome")
    display = page.locator(".text_html:has(.xnn)").first
    assert display.evaluate("e => getComputedStyle(e).backgroundColor") == "rgba(0, 0, 0, 0)"


def test_slider_changes_image(html_directory, page):
    open_chapter(page, html_directory, "choosing_r_m")
    image = page.locator("[data-xnn] img")
    initial_source = image.get_attribute("src")
    page.locator("[data-xnn] input").fill("1")
    assert image.get_attribute("src") != initial_source
    assert "r_M" in image.get_attribute("alt")


def test_what_if_form_updates_prediction(html_directory, page):
    open_chapter(page, html_directory, "your_table")
    initial_text = page.locator("[data-xnn] output").inner_text()
    page.locator("[data-xnn] select").first.select_option(label="low")
    assert page.locator("[data-xnn] output").inner_text() != initial_text


@pytest.mark.slow
@pytest.mark.parametrize(
    "chapter, parameters",
    [
        (
            "xnntab_performance",
            {"tables": "adult:numeric:600", "whole_tables": "adult:600", "folds": 1, "trials": 2},
        ),
        (
            "xnntab_dictionaries",
            {"study_tables": "adult:numeric:600", "max_rows": 600, "study_seeds": 2},
        ),
        ("interpretabnet_results", {"tables": "adult:600", "trials": 2, "seeds": 2}),
        ("speed", {"tables": "adult:numeric:1500", "extras": "false"}),
    ],
)
def test_chapter_computes_runs_without_records(chapter, parameters, tmp_path):
    output_path = tmp_path / "run.ipynb"
    assert main(["run", chapter, *make_parameter_flags(parameters), "--out", str(output_path)]) == 0
    assert "were trained for this page" in output_path.read_text(encoding="utf-8")


def test_chapter_runs_with_plain_papermill(tmp_path):
    output_path = tmp_path / "out.ipynb"
    command = [sys.executable, "-m", "papermill", ROOT / "notebooks" / "xnntab_stages.ipynb"]
    flags = make_parameter_flags({"max_rows": 300, "widths": "12,5"})
    subprocess.run([*command, output_path, *flags], check=True, capture_output=True)
    assert "of the 5 neurons" in output_path.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["source", "executed", "draft", "html"])
def test_build_keeps_directory_that_it_did_not_create(name, tmp_path, capsys):
    (tmp_path / name).mkdir()
    (tmp_path / name / "notes.txt").write_text("keep me", encoding="utf-8")
    assert main(["book", "--out", str(tmp_path)]) != 0
    assert str(tmp_path / name) in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.rglob("*")) == sorted([name, "notes.txt"])
