"""report.html in a browser: its what-if form, and its layout on a phone and in print."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure

from xnn_lib import XNNRulesClassifier, XNNRulesRegressor, load
from xnn_lib.explanations.widgets import slides, what_if
from xnn_lib.report import make_report

FIELDS_SCRIPT = """[...document.querySelectorAll('[data-xnn] [name]')].map(
    field => [field.name, field.options ? field.selectedOptions[0].text : field.value])"""
SCORES_SCRIPT = "document.querySelector('output').dataset.scores"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A regression report, and a page to navigate to."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"carat": rng.integers(2, 30, 900) / 10, "age": rng.integers(18, 80, 900)})
    X["cut"] = rng.choice(["fair", "ideal"], 900)
    X["wait"] = pd.to_timedelta(rng.integers(0, 600, 900), "min")
    price = 1000 * X["carat"] - 9 * X["age"] + rng.normal(2000, 50, 900)
    price += 500 * (X["cut"] == "ideal") + 400 * (X["wait"] > "5h")
    directory = tmp_path_factory.mktemp("page")
    make_report(X.assign(price=price), "price", directory, max_rules=10)
    (directory / "other.html").write_text("elsewhere", encoding="utf-8")
    return directory


@pytest.fixture(scope="module")
def model(directory):
    return load(directory / "model.xnn")


@pytest.fixture
def report_page(directory, page):
    page.goto((directory / "report.html").as_uri())
    return page


def assert_form_matches_model(evaluate, model):
    expected = model.explain(pd.DataFrame([dict(evaluate(FIELDS_SCRIPT))])).scores[0]
    assert json.loads(evaluate(SCORES_SCRIPT)) == pytest.approx(expected.tolist())


def fill_form(page, model, row):
    for column in model.get_required_columns():
        field = page.locator(f"[data-xnn] [name={json.dumps(column.name)}]")
        value = row[column.name]
        if column.kind == "category":
            label = str(value) if str(value) in column.levels else "(another value)"
            field.select_option(label="(missing)" if pd.isna(value) else label)
        elif pd.isna(value):
            field.fill("")
        else:
            field.fill(f"{value:%Y-%m-%dT%H:%M}" if column.kind == "date" else str(value))


def test_multiclass_page_shows_every_class(patients):
    table = patients.assign(y=pd.qcut(patients["a"], 3, labels=list("abc")).astype(str))
    soup = BeautifulSoup(make_report(table, "y", positive="b", max_rules=2).html, "html.parser")
    assert [row.td.text for row in soup.select("#classes tr:has(td)")] == list("abc")
    assert [cell.text for cell in soup.select_one(".xnn-effect").select("th")] == ["", *"abc"]


def test_page_escapes_markup_in_header(report_directory, page, age_header):
    page.goto((report_directory / "report.html").as_uri())
    assert age_header in page.locator("#main").inner_text()
    assert page.evaluate("window.hacked") is None
    assert not page.problems


def test_form_matches_binary_model(report_directory, page, make_awkward_customers, age_header):
    model = load(report_directory / "model.xnn")
    X, _ = make_awkward_customers(6, 1)
    X.loc[:1, "plan"] = ["unseen", None]
    X.loc[2, "joined"] = pd.NaT
    thresholds = model.effects().set_index("column").loc[age_header, "high"]
    X.loc[3, age_header] = thresholds.iloc[0]
    explanation = model.explain(X)
    page.goto((report_directory / "report.html").as_uri())
    for index, row in X.iterrows():
        fill_form(page, model, row)
        score = -model.decision_function(X)[index]
        assert json.loads(page.evaluate(SCORES_SCRIPT)) == pytest.approx([score])
        result = page.locator("output").inner_text()
        assert f": {model.predict(X)[index]}." in result
        assert f"{model.predict_proba(X)[index, 0]:.1%} for left" in result
        terms = page.locator(".xnn-terms td:first-child").all_text_contents()[1:-1]
        assert terms == model.rules_["rule"][explanation.holds[index]].tolist()
        actual = page.locator(".xnn-reasons td:last-child").all_text_contents()[1:-1]
        expected = sorted(explanation.by_column("left").loc[index], key=abs, reverse=True)
        assert list(map(float, actual)) == pytest.approx(expected, abs=0.0051)
    assert page.evaluate("window.hacked") is None
    assert not page.problems


@pytest.mark.parametrize("is_multiclass", [False, True])
def test_form_matches_other_models(is_multiclass, page, make_customers):
    X, _, score = make_customers(600)
    if is_multiclass:
        model = XNNRulesClassifier(teacher=False).fit(X, pd.cut(score, 3, labels=False))
    else:
        model = XNNRulesRegressor(special={"calls": [0]}, teacher=False)
        model.fit(X, score + X["age"] / 20 + X["calls"])
    X.loc[0, "age"] = np.nan
    X.loc[1, "calls"] = 0
    page.set_content(what_if(model, X[:4]))
    for index, expected in enumerate(model.explain(X[:4]).scores):
        page.locator("select").first.select_option(index=index)
        assert json.loads(page.evaluate(SCORES_SCRIPT)) == pytest.approx(expected.tolist())


def test_form_matches_fields_after_back(directory, model, report_page):
    report_page.locator("[data-xnn] select").first.select_option(label="low")
    report_page.locator("[name=age]").fill("33")
    report_page.goto((directory / "other.html").as_uri())
    report_page.go_back()
    assert_form_matches_model(report_page.evaluate, model)


def test_slides_match_slider_after_back(directory, page):
    axes = {"a": Figure((1, 1)).add_subplot(), "b": Figure((1, 2)).add_subplot()}
    (directory / "slides.html").write_text(slides("step", axes), encoding="utf-8")
    page.goto((directory / "slides.html").as_uri())
    page.locator("input").fill("1")
    page.goto((directory / "other.html").as_uri())
    page.go_back()
    assert page.locator("output").inner_text() == "ab"[int(page.locator("input").input_value())]


def test_form_reads_decimal_comma(report_page):
    report_page.locator("[name=carat]").fill("0.7")
    expected = report_page.evaluate(SCORES_SCRIPT)
    report_page.locator("[name=carat]").fill("0,7")
    assert report_page.evaluate(SCORES_SCRIPT) == expected


@pytest.mark.parametrize(
    "name, text", [("age", "0-"), ("age", "yes"), ("age", "1,234"), ("wait", "90")]
)
def test_form_rejects_invalid_text(name, text, report_page):
    report_page.locator(f"[name={name}]").fill(text)
    assert report_page.locator("[aria-invalid=true]").get_attribute("name") == name
    assert report_page.evaluate(SCORES_SCRIPT) is None
    assert report_page.locator(".xnn-reasons td").count() == 0
    assert not any(map(str.isdigit, report_page.locator("output").inner_text()))


def test_form_shows_usual_range_for_extreme_value(model, report_page):
    report_page.locator("[name=age]").fill("500")
    assert "15 to 80" in report_page.locator("label:has([name=age]) small").inner_text()
    assert_form_matches_model(report_page.evaluate, model)


def test_form_lists_change_until_reset(model, report_page):
    initial_scores = report_page.evaluate(SCORES_SCRIPT)
    initial_age = report_page.locator("[name=age]").input_value()
    report_page.locator("[name=age]").fill("500")
    change = json.loads(report_page.evaluate(SCORES_SCRIPT))[0] - json.loads(initial_scores)[0]
    changes = report_page.locator(".xnn-changes")
    assert (
        f"age from {initial_age} to 500 ({model.build_view().format_contribution(change)})"
        in changes.inner_text()
    )
    report_page.get_by_role("button", name="Reset").click()
    assert report_page.evaluate(SCORES_SCRIPT) == initial_scores
    assert changes.inner_text() == ""


def test_page_is_usable_on_phone(report_page):
    report_page.set_viewport_size({"width": 390, "height": 300})
    report_page.locator(".xnn-reasons").evaluate("table => table.scrollIntoView({block: 'end'})")
    assert 0 <= report_page.locator("output").bounding_box()["y"] < 200
    assert report_page.evaluate("document.documentElement.scrollWidth") <= 390
    script = "labels => labels.map(label => label.getBoundingClientRect().height)"
    assert min(report_page.locator("svg text").evaluate_all(script)) >= 11


def test_first_screen_includes_chart(report_page):
    report_page.set_viewport_size({"width": 1280, "height": 800})
    assert report_page.locator("#main svg").first.bounding_box()["y"] < 740


def test_links_resolve(directory):
    soup = BeautifulSoup((directory / "report.html").read_text(encoding="utf-8"), "html.parser")
    assert {len(soup.select(link["href"])) for link in soup.select("a[href^='#']")} == {1}


def test_print_stylesheet_shows_whole_model(model, report_page):
    report_page.emulate_media(media="print")
    titles = report_page.locator(".xnn-effect:visible strong").all_inner_texts()
    assert sorted(titles) == sorted(model.scorecard_.columns)
    row_count = report_page.locator("#model tr").count()
    assert report_page.locator("#model tr:visible").count() == row_count


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("geckodriver"), reason="needs Firefox and geckodriver")
def test_form_works_in_firefox(directory, model):
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    service = webdriver.FirefoxService(shutil.which("geckodriver"))
    with webdriver.Firefox(options, service) as browser:

        def evaluate_script(script):
            return browser.execute_script(f"return {script}")

        def fill_field(name, text):
            browser.find_element("name", name).clear()
            browser.find_element("name", name).send_keys(text)
            return evaluate_script(SCORES_SCRIPT)

        browser.get((directory / "report.html").as_uri())
        browser.find_element("xpath", "//option[text()='low']").click()
        assert fill_field("carat", "0,7") == fill_field("carat", "0.7")
        assert fill_field("age", "0-") is None
        assert fill_field("age", "yes") is None
        assert fill_field("age", "500")
        assert "15 to 80" in evaluate_script("document.body.innerText")
        assert "age from" in evaluate_script("document.querySelector('.xnn-changes').innerText")
        browser.get((directory / "other.html").as_uri())
        browser.back()
        assert_form_matches_model(evaluate_script, model)
        browser.refresh()
        assert_form_matches_model(evaluate_script, model)
