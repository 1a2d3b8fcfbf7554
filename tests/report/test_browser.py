"""The page in a real browser, with hostile text wherever a user can put text."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from browsing import PHONE, swipe_up
from playwright.sync_api import expect

import foilscope as fs
from foilscope.demo import demo_responses

HOSTILE = "</script><img src=x onerror=window.pwned=1><b>$x$</b> %{y} &amp; <!--"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    demo = demo_responses(600, seed=2)
    items = [
        replace(item, name=f"<i>{item.name}</i>", stem=HOSTILE, texts=(HOSTILE,) * len(item.options))
        for item in demo.items
    ]
    labels = tuple(f"<b>${label}$" for label in items[0].options)
    items[0] = replace(items[0], options=labels, key=(labels[items[0].is_key.argmax()],), texts=())
    people = pd.DataFrame({"group": np.where(np.arange(600) % 2, HOSTILE, "other")})
    persons = pd.Index([f"secret-{n}" for n in range(600)], name="person")
    responses = replace(demo, items=tuple(items), people=people, persons=persons)
    analysis = fs.analyze(responses, group="group", names={"M1": HOSTILE})
    return fs.write_report(analysis, tmp_path_factory.mktemp("report"), title=HOSTILE)


@pytest.fixture
def page(browser, report):
    """Every test also demands no error and no request."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "request", lambda r: r.url.startswith((report.as_uri(), "blob:", "data:")) or faults.append(r.url)
    )
    page.goto(report.as_uri())
    yield page
    page.close()
    assert faults == []


def test_cards_are_drawn_as_they_come_into_view(page):
    last = page.locator("#cards figure").last
    assert last.locator("svg").count() == 0
    last.scroll_into_view_if_needed()
    expect(last.locator(".scatterlayer .js-line").first).to_be_attached(timeout=30_000)


def test_printing_draws_everything_and_hostile_text_is_inert(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("figure:not(:has(svg)):not(details *, .quiet *)").count() == 0
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    page.evaluate("document.querySelectorAll('.quiet').forEach(card => card.classList.remove('quiet'))")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("figure:not(:has(svg))").count() == 0
    assert page.evaluate("window.pwned") is None
    assert page.locator("img[src=x], main b, #cards i").count() == 0
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator("#item-1 .stem")).to_have_text(HOSTILE)
    assert "<b>$A$" in page.locator("#item-1 .legend").text_content()


def test_the_table_sorts_by_keyboard(page):
    heading = page.get_by_role("button", name="Item-rest correlation")
    for descending in (False, True):
        heading.press("Enter")
        cells = page.locator("#items table").first.locator("tbody td:nth-child(4)")
        values = cells.evaluate_all("cells => cells.map(cell => Number(cell.dataset.value))")
        assert len(set(values)) == 24
        assert values == sorted(values, reverse=descending)


def test_a_card_switches_to_surprisal_and_saves_as_svg(page):
    card = page.locator("#item-1")
    card.get_by_role("button", name="Surprisal").press("Enter")
    expect(card.locator(".plot")).to_contain_text("Surprisal", timeout=30_000)
    with page.expect_download() as download:
        card.get_by_role("button", name="Save SVG").click()
    assert download.value.suggested_filename == "item-1.svg"
    text = "".join(ElementTree.parse(download.value.path()).getroot().itertext())
    assert "Surprisal" in text
    assert "<i>Q1</i>: who chose each answer" in text
    assert "<b>$A$" in text


def test_the_test_curve_turns(page):
    figure = page.locator("figure[data-name=test-curve]")
    figure.evaluate("figure => figure.closest('details')?.setAttribute('open', '')")
    figure.scroll_into_view_if_needed()
    expect(figure.locator("canvas").first).to_be_attached(timeout=30_000)
    eye = "plot => plot.layout.scene.camera.eye.x"
    figure.get_by_role("button", name="Turn left").click()
    first = figure.locator(".plot").evaluate(eye)
    figure.get_by_role("button", name="Turn left").click()
    assert figure.locator(".plot").evaluate(eye) != pytest.approx(first)


def test_a_double_click_keeps_the_view(page):
    card = page.locator("#item-1")
    card.get_by_role("button", name="Surprisal").click()
    expect(card.locator(".plot")).to_contain_text("Surprisal", timeout=30_000)
    extent = "plot => plot.layout.yaxis.range"
    before = card.locator(".plot").evaluate(extent)
    card.locator(".plot").dblclick(delay=30)
    assert card.locator(".plot").evaluate(extent) == before


def test_on_a_dark_phone_a_swipe_over_a_figure_scrolls(browser, report):
    with browser.new_context(**PHONE, color_scheme="dark") as context:
        page = context.new_page()
        page.goto(report.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        plot = page.locator("#item-2 .plot")
        assert swipe_up(page, plot) > 100
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (
            plot.evaluate("plot => plot.layout.paper_bgcolor") == paper.replace(" ", "") != "rgb(255,255,255)"
        )


def test_the_report_prints_on_few_pages(page):
    assert 3 < len(re.findall(rb"/Type\s*/Page\b", page.pdf())) < 25


def test_people_are_named_in_person_tables_only(report):
    naming = {path.stem for path in report.parent.rglob("*.*") if b"secret-" in path.read_bytes()}
    assert {"scores", "abilities", "people"} <= naming
    assert naming <= {"scores", "abilities", "people", "similar_sheets", "similar_pairs", "person_fit"}
