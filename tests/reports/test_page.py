"""The HTML report, in a real browser, on stored results and on results built from them."""

import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

import matchmark as mm
from matchmark.options.reproduction import build_reproduction
from matchmark.reports.renderers.html import render_html
from matchmark.results.schema import Chart, Origin

ROOT = Path(__file__).parents[2]
LAYOUT_CHECK_SCRIPT = (Path(__file__).parent / "layout_faults.js").read_text()
MARKUP_TEXT = "<img src=x onerror=alert(1)>$^$"
LONG_SUFFIX = ":similarity=pearson,file=a/long/path/WWWWWWWWWWWWWWWWWWWW_模型.csv,shrinkage=100"
VIEWS = {
    "desktop": (1280, "screen", "light"),
    "dark desktop": (1280, "screen", "dark"),
    "dark phone": (390, "screen", "dark"),
    "A4, from a dark theme": (703, "print", "dark"),
}


def load_fixture(name):
    return mm.Result.load(ROOT / "tests/fixtures/format-1" / f"{name}.json")


def make_both_tracks():
    result, ads = (mm.Result.load(ROOT / f"results/{n}.json") for n in ("recommenders", "ads"))
    for field in ("inputs", "protocols", "rows"):
        getattr(result, field).extend(getattr(ads, field))
    result.metrics |= ads.metrics
    result.origin = Origin(command="run", options={"seed": 7})
    return result


def make_sweep(ks=(10, 40), shrinkages=range(20)):
    """Each later setting is better, so that the winner is the very last."""
    result = load_fixture("sweep")
    model, result.rows = result.rows[0], []
    for index, (shrinkage, k) in enumerate(itertools.product(shrinkages, ks)):
        spec, rmse = f"item-knn:k={k},shrinkage={shrinkage}", 1 - index / 10_000
        swept = {"k": str(k), "shrinkage": str(shrinkage)}
        changes = {"spec": spec, "key": spec, "swept": swept, "parameters": swept, "charts": {}}
        changes |= {"metrics": {"rmse": rmse}, "intervals": {"rmse": (rmse - 0.01, rmse + 0.01)}}
        result.rows.append(model.model_copy(update=changes | {"slices": {}}))
    return result


def make_study():
    """Three data sets, with names that are long or that look like markup."""
    template, result = load_fixture("rec"), load_fixture("rec")
    result.inputs, result.protocols, result.rows = [], [], []
    for name in ("films", MARKUP_TEXT, "data-dir/" * 9):
        result.inputs.append(
            template.inputs[0].model_copy(update={"name": name, "notes": [MARKUP_TEXT]})
        )
        result.protocols.append(template.protocols[0].model_copy(update={"input": name}))
        for row in template.rows:
            changes = {"input": name, "spec": row.spec + LONG_SUFFIX, "charts": {}, "slices": {}}
            result.rows.append(row.model_copy(update=changes))
    result.rows[0].charts["map"] = Chart(x=[0, 1, 2], y=[0, 1, 0], labels=["<b>$^$", "a", "a"])
    result.rows[-1] = result.rows[-1].model_copy(
        update={"status": "error", "message": MARKUP_TEXT, "metrics": {}}
    )
    result.origin = Origin(command="rec", options={"data": [MARKUP_TEXT]})
    return result


def make_learners():
    result = mm.Result.load(ROOT / "results/ads.json")
    protocol = next(protocol for protocol in result.protocols if protocol.input == "zipf")
    rows = result.get_rows(protocol)[:2]
    result.inputs, result.protocols, result.rows = [result.get_input(protocol)], [], []
    for index, learner in enumerate(["known", "empirical", "ucb", "thompson"]):
        split = {"split": f"order=given,ctr={learner}"}
        result.protocols.append(protocol.model_copy(update=split | {"learner": learner}))
        for row in rows:
            values = {name: row.metrics[name] * (1 - index / 20) for name in ("ratio", "revenue")}
            values |= {"learning-loss": 100.0 * index, "allocation-loss": 50.0} if index else {}
            result.rows.append(row.model_copy(update=split | {"metrics": row.metrics | values}))
    return result


def make_history():
    results = [load_fixture("tuning") for _ in range(3)]
    for day, result in zip((3, 1, 2), results, strict=True):
        result.origin = Origin(date=f"2030-01-0{day}T00:00:00+00:00", commit=f"{day}" * 40)
    return results


PAGES = {
    "both tracks": lambda: [make_both_tracks()],
    "sweep": lambda: [make_sweep()],
    "study": lambda: [make_study()],
    "learners": lambda: [make_learners()],
    "history": make_history,
}


class PageDriver:
    """A browser that renders each page on first use."""

    def __init__(self, browser, directory):
        self.browser, self.directory = browser, directory

    def open(self, name, view="desktop"):
        path = self.directory / f"{name}.html"
        if not path.exists():
            path.write_text(render_html(list(PAGES[name]()), build_reproduction), encoding="utf-8")
        self.set_view(view)
        self.browser.get(path.as_uri())
        return path.as_uri()

    def set_view(self, view):
        width, media, theme = VIEWS[view]
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.browser.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"media": media, "features": features}
        )

    def evaluate_all(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.browser.execute_script(script, selector)

    def get_texts(self, selector):
        return self.evaluate_all(selector, "e.textContent.trim()")

    def get_visible_texts(self, selector):
        texts = self.evaluate_all(selector, "e.checkVisibility() && e.textContent.trim()")
        return list(filter(None, texts))

    def find_layout_faults(self):
        self.evaluate_all("details", "e.open = true")
        return self.browser.execute_script(LAYOUT_CHECK_SCRIPT)


@pytest.fixture(scope="module")
def page_driver(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        assert not os.environ.get("CI"), "CI must have chromium and chromedriver"
        pytest.skip("chromium and chromedriver are not installed")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    disabled = ["background-networking", "component-update", "sync", "quic", "gpu"]
    for flag in ["headless", "no-first-run", *(f"disable-{name}" for name in disabled)]:
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield PageDriver(browser, tmp_path_factory.mktemp("pages"))


@pytest.mark.parametrize("name", PAGES)
def test_text_is_not_clipped_small_faint_or_overlapping(page_driver, name):
    page_driver.open(name)
    actual = {}
    for view in VIEWS:
        page_driver.set_view(view)
        actual[view] = page_driver.find_layout_faults()
    assert actual == {view: [] for view in VIEWS}


@pytest.mark.parametrize(
    ("style", "fault"),
    [
        ("table { min-width: 2000px }", "clipped"),
        ("svg text { translate: 300px }", "clipped"),
        ("svg text { font-size: 70px !important }", "overlap"),
        ("svg { max-width: 150px }", "small"),
        ("svg text { fill: black !important }", "faint"),
    ],
)
def test_layout_check_detects_injected_faults(page_driver, style, fault):
    page_driver.open("learners", "dark desktop")
    page_driver.evaluate_all("style:first-of-type", f"e.append({json.dumps(style)})")
    assert any(actual.startswith(fault) for actual in page_driver.find_layout_faults())


def test_page_makes_no_request_and_logs_no_error(page_driver):
    page_driver.browser.get_log("performance")
    page = page_driver.open("study")
    log = page_driver.browser.get_log("performance")
    events = [json.loads(entry["message"])["message"] for entry in log]
    requests = [e["params"] for e in events if e["method"] == "Network.requestWillBeSent"]
    assert [s["request"]["url"] for s in requests if s["documentURL"] == page] == [page]
    assert page_driver.browser.get_log("browser") == []


@pytest.mark.parametrize("view", ["desktop", "dark phone"])
def test_verdict_fits_first_viewport(page_driver, view):
    page_driver.open("both tracks", view)
    rated = [row for row in make_both_tracks().rows if "rmse" in row.metrics]
    assert (
        page_driver.get_texts(".answers strong")[0]
        == min(rated, key=lambda r: r.metrics["rmse"]).spec
    )
    assert max(page_driver.evaluate_all(".answers dd", "e.getBoundingClientRect().bottom")) < 800


def test_charts_are_present_with_accuracy_first(page_driver):
    page_driver.open("both tracks")
    titles = " | ".join(page_driver.get_texts("h3"))
    expected_titles = [
        *("rmse with 95% intervals", "rmse against time", "Top-k accuracy", "Top-k diversity"),
        *("against diversity@10", "by user activity", "by item popularity", "ROC", "long tail"),
        *("map of well-known items", "Netflix Prize ladder", "Ratios on zipf", "Budget spend"),
    ]
    indexes = [titles.index(title) for title in expected_titles]
    assert indexes == sorted(indexes)
    assert page_driver.get_texts(".quoted h3") == ["Other data, quoted: the Netflix Prize ladder"]


def test_points_are_labelled_and_series_colors_are_unique(page_driver):
    page_driver.open("both tracks")
    charts = dict(
        page_driver.evaluate_all("figure", "[e.querySelector('h3').textContent, e.textContent]")
    )
    for row in make_both_tracks().rows:
        assert "ndcg@10" not in row.metrics or row.spec in charts["ndcg@10 against time"]
    swatches = "[...e.querySelectorAll('[style*=series]')].map(s => getComputedStyle(s).color)"
    legends = page_driver.evaluate_all(".legend", swatches)
    assert max(map(len, legends)) > 5
    assert all(len(set(colours)) == len(colours) for colours in legends)


def test_glossary_falls_back_to_installed_metrics(page_driver):
    page_driver.open("study")
    terms = dict(
        zip(page_driver.get_texts(".terms dt"), page_driver.get_texts(".terms dd"), strict=True)
    )
    assert not any(info.meaning for info in make_study().metrics.values())
    assert "Root mean squared error" in terms["rmse ↓ lower is better"]
    assert "discounted cumulative gain" in terms["ndcg@10 ↑ higher is better"]
    assert "(brackets)" in terms["time"]
    assert all(terms.values())


def test_page_shows_reproduction_command(page_driver):
    page_driver.open("both tracks")
    # The stored result used holdout, which `run` takes only from an experiment file.
    command, experiment = page_driver.get_visible_texts("pre")
    assert command == "matchmark run experiment.toml"
    assert "seed = 7" in experiment and "holdout:test=0.2" in experiment
    assert any("k=40" in cell for cell in page_driver.get_texts("td[data-name=parameters]"))


def test_study_shows_winners_and_prints_collapsed_sections(page_driver):
    page_driver.open("study")
    assert page_driver.get_visible_texts(".table h3") == ["Winners"]
    page_driver.set_view("A4, from a dark theme")
    assert page_driver.get_visible_texts(".table h3") == page_driver.get_texts(".table h3")


def test_theme_follows_preference_except_in_print(page_driver):
    page_driver.open("learners")
    backgrounds = []
    for view in ("desktop", "dark desktop", "A4, from a dark theme"):
        page_driver.set_view(view)
        backgrounds += page_driver.evaluate_all(".answers", "getComputedStyle(e).backgroundColor")
    assert backgrounds[0] == backgrounds[2] == "rgb(255, 255, 255)" != backgrounds[1]


def test_requested_analysis_comes_first(page_driver):
    first_texts = {
        "sweep": "rmse against shrinkage",
        "learners": "Click-rate",
        "history": "History of",
    }
    for name, start in first_texts.items():
        page_driver.open(name)
        assert page_driver.get_texts("#part-1 h3")[0].startswith(start)
    assert "2030-01-03" in page_driver.get_texts(".origin")[0]


def test_large_sweep_is_truncated_and_keeps_winner(page_driver, monkeypatch):
    monkeypatch.setitem(PAGES, "large", lambda: [make_sweep(range(1, 41), range(25))])
    page_driver.open("large")
    assert page_driver.evaluate_all("html", "e.scrollHeight")[0] < 5000
    first_texts = page_driver.get_texts("#part-1 .legend li:first-child")
    assert first_texts == ["━item-knn:shrinkage=24", "●item-knn:k=40"]
    assert page_driver.get_texts("td[data-name=parameters]")[0] == "k=40, shrinkage=24"
    assert len(page_driver.get_visible_texts("tbody tr")) == 12
    page_driver.set_view("A4, from a dark theme")
    assert len(page_driver.get_visible_texts("td[data-name=rmse]")) >= 200
    page_driver.set_view("desktop")
    page_driver.browser.find_element("css selector", ".more").click()
    assert len(page_driver.get_visible_texts("tbody tr")) == 200


def test_user_text_is_escaped(page_driver):
    page_driver.open("study")
    assert page_driver.get_texts("img, b") == []
    assert "<b>$^$" in page_driver.get_texts("svg text")
    assert page_driver.get_texts("svg text").count("a") == 2
    for selector in ("summary", "td", ".intro", "pre"):
        assert any(MARKUP_TEXT in text for text in page_driver.get_texts(selector))


def test_header_click_sorts_and_reverses_table(page_driver):
    page_driver.open("both tracks")
    orders = []
    for _ in range(2):
        page_driver.browser.find_element("xpath", "//th[.='gain']").click()
        orders.append(
            [float(text[:-1]) for text in page_driver.get_visible_texts("td[data-name=gain]")]
        )
    assert len(set(orders[0])) > 5
    assert orders == [sorted(orders[0]), sorted(orders[0], reverse=True)]
