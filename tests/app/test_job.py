"""The instructor's whole job, in a real browser."""

import base64
from pathlib import Path

import pytest
from browsing import PHONE, swipe_up
from canvas_quiz import HOSTILE, RIGHT_ON_14, canvas_grades, count_grades, write_export
from click.testing import CliRunner
from playwright.sync_api import expect

from foilscope.cli import main

# The first analysis on a machine compiles the kernels.
FITS = 300_000
# Without a graphics card, animating the progress bar takes as much of the processor as the fits do.
HIDE_PROGRESS_BAR = """addEventListener("DOMContentLoaded", () => {
    for (const bar of document.querySelectorAll("progress")) bar.style.display = "none";
})"""
expect.set_options(timeout=30_000)


@pytest.fixture
def open_tab(browser, app):
    """Every test also demands no script error, no request to another host, and no text run as code."""
    contexts, faults = [], []

    def open_tab(**device):
        contexts.append(browser.new_context(reduced_motion="reduce", **device))
        contexts[-1].add_init_script(HIDE_PROGRESS_BAR)
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on(
            "request",
            lambda r: r.url.startswith(("http://127.0.0.1:", "data:", "blob:")) or faults.append(r.url),
        )
        page.on("response", lambda r: (r.status >= 500 or r.url.endswith("/x")) and faults.append(r.url))
        page.goto(app.address)
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert faults == []


def drop(page, path):
    script = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0))], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    # The page's text can be there before its script listens for a drop.
    page.wait_for_load_state()
    with page.expect_navigation():
        page.evaluate(script, [path.name, base64.b64encode(path.read_bytes()).decode()])


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    page.wait_for_load_state()


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return Path(download.value.path()).read_bytes().decode()


def new_grades(page):
    return canvas_grades(downloaded(page, page.get_by_role("link", name="Download the new grades").first))[0]


def test_the_whole_job(app, open_tab, tmp_path):
    spring, page = write_export(tmp_path / "spring.csv", 300), open_tab()

    # From the drop to the new grades in three clicks.
    drop(page, spring)
    press(page, "Analyse")
    page.wait_for_url("**/questions", timeout=FITS)
    fitted = (app.folder / "spring/summary.json").stat().st_mtime_ns
    expect(page.locator("article .stem").first).to_contain_text(HOSTILE)
    press(page.locator("#item-14"), "Re-key to the ticked answer")
    rekeyed = count_grades(spring, {14: [RIGHT_ON_14]})
    assert new_grades(page) == rekeyed
    up = sum(rekeyed[number] > grade for number, grade in count_grades(spring).items())
    expect(page.locator("#item-14 .outcome")).to_contain_text(f"{up} students gain")

    # A second tab, opened before these decisions, undoes none of them. Nor do Back and a reload.
    second = page.context.new_page()
    second.goto(page.url)
    for tab, question, decision in [(page, 3, "Drop"), (page, 4, "Drop"), (second, 5, "Credit everyone")]:
        tab.locator(f"#item-{question}").evaluate("card => card.closest('details')?.setAttribute('open', '')")
        press(tab.locator(f"#item-{question}"), decision)
        expect(tab.locator(f"#item-{question} .outcome")).to_be_visible()
    second.close()
    press(page.locator("#item-4"), "Undo")
    expect(page.locator("#item-4 .outcome")).to_have_count(0)
    page.go_back()
    page.reload()
    decided = {"right": {14: [RIGHT_ON_14]}, "dropped": [3], "credited": [5]}
    assert new_grades(page) == count_grades(spring, **decided)
    assert (app.folder / "spring/summary.json").stat().st_mtime_ns == fitted

    # A name and feedback, which reach the sheets of just the students who are listed as holders.
    follow(page, "Misconceptions")
    card = page.locator("article").first
    answers = set(card.locator("tbody th strong").all_inner_texts())
    card.get_by_label("Name").fill(f"Impetus {HOSTILE}")
    card.get_by_label("Feedback").fill("Motion needs no force.")
    expect(card.locator("output")).to_have_text("Saved")
    holders = card.locator(".holders li").evaluate_all("all => all.map(one => one.firstChild.data.trim())")
    follow(page, "Grades")
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Open the sheets to print").click()
    popup.value.wait_for_load_state()
    told = popup.value.locator(".sheet:has-text('Motion needs no force.') h2").all_inner_texts()
    assert sorted(told) == sorted(holders)
    assert 20 < len(told) < popup.value.locator(".sheet").count() == 300

    # Next term, after a restart: the decisions hold for new students, and the name stays with its options.
    page.context.close()
    app.kill()
    app.start()
    page = open_tab()
    follow(page, "spring")
    follow(page, "Files")
    drop(page, autumn := write_export(tmp_path / "autumn.csv", 50, seed=1, first_id=701))
    press(page, "Analyse")
    page.wait_for_url("**/questions", timeout=FITS)
    follow(page, "Misconceptions")
    named = page.locator("article", has=page.get_by_role("heading", name="Impetus"))
    expect(named.get_by_label("Feedback")).to_have_value("Motion needs no force.")
    assert len(answers & set(named.locator("tbody th strong").all_inner_texts())) >= 3
    follow(page, "Grades")
    for_canvas = downloaded(page, page.get_by_role("link", name="New grades for Canvas autumn.csv"))
    assert canvas_grades(for_canvas)[0] == count_grades(autumn, **decided)
    old = downloaded(page, page.get_by_role("link", name="Old grades for Canvas spring.csv"))
    assert canvas_grades(old)[0] == count_grades(spring)

    # The reports name no student, and the shareable one no answer.
    report = downloaded(page, page.get_by_role("link", name="Download the report"))
    assert [text in report for text in ("Impetus", RIGHT_ON_14, "Quux")] == [True, True, False]
    press(page, "Make the shareable report")
    page.get_by_role("link", name="Download the shareable report").wait_for(timeout=FITS)
    shareable = downloaded(page, page.get_by_role("link", name="Download the shareable report"))
    assert [text in shareable for text in ("Impetus", RIGHT_ON_14, "Quux")] == [True, False, False]
    follow(page, "Report")
    page.locator("#item-14 .plot").scroll_into_view_if_needed()
    expect(page.locator("#item-14 .plot")).to_contain_text("(key)")

    # The command makes the same files from the app's run file.
    again = ["--run", app.folder / "spring/run.toml", "--grades", "canvas", "-o", tmp_path / "again"]
    assert CliRunner().invoke(main, ["analyze", *map(str, again)], catch_exceptions=False).exit_code == 0
    assert (tmp_path / "again/grades/new-grades-canvas-2.csv").read_bytes().decode() == for_canvas
    assert (tmp_path / "again/report.html").read_bytes().decode() == report

    page.goto(app.origin)
    page.get_by_text("Delete", exact=True).click()
    press(page, "Delete for good")
    expect(page.get_by_role("alert")).to_have_text("The analysis is deleted.")
    assert not (app.folder / "spring").exists()


def tab_to(page, text):
    """Press Tab until the control with this text has the focus."""
    focused = "(document.querySelector('label:focus-within') ?? document.querySelector(':focus'))?.innerText"
    for _ in range(60):
        page.keyboard.press("Tab")
        if (page.evaluate(focused) or "").strip().startswith(text):
            return
    pytest.fail(f"The keyboard does not reach {text}")


def test_by_keyboard_alone_and_then_by_touch(app, open_tab, tmp_path):
    export, page = write_export(tmp_path / "keyboard.csv", 100), open_tab()
    page.on("filechooser", lambda chooser: chooser.set_files(export))
    tab_to(page, "Drop the export")
    page.keyboard.press("Space")
    page.wait_for_url("**/files")
    tab_to(page, "Analyse")
    page.keyboard.press("Enter")
    page.wait_for_url("**/questions", timeout=FITS)
    tab_to(page, "Accept both")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    # The focus returns to the question that was decided.
    page.keyboard.press("Tab")
    expect(page.locator("#item-14 .outcome a")).to_be_focused()
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    grades, _ = canvas_grades(Path(download.value.path()).read_text("utf-8"))
    assert grades == count_grades(export, {14: [RIGHT_ON_14, "It doubles"]})

    phone = open_tab(**PHONE)
    for step in ("files", "misconceptions", "downloads", "questions"):
        phone.goto(f"{app.origin}/analyses/keyboard/{step}")
        assert phone.evaluate("document.documentElement.scrollWidth") <= 390, step
    assert swipe_up(phone, phone.locator("#item-14 .plot")) > 100


def test_a_file_is_mended_on_the_page(app, open_tab, tmp_path):
    (tmp_path / "scan.csv").write_bytes(b"%PDF-1.7")
    (tmp_path / "paper.csv").write_text("seat,Q1,Q2,Q3\nA,A,B,A\nB,B,B,C\nA,A,C,C\nB,A,B,C\n")
    page = open_tab()
    drop(page, tmp_path / "scan.csv")
    expect(page.locator(".banner.alarm")).to_contain_text("scan.csv: This is a compressed file, a PDF")
    press(page, "Remove scan.csv")
    expect(page.locator(".banner.alarm")).to_contain_text("no file of answers")
    drop(page, tmp_path / "paper.csv")
    page.locator("summary", has_text="Change how the files are read").click()
    page.get_by_label("Groups to compare").select_option("seat")
    press(page, "Read again")
    expect(page.locator(".tiles")).to_contain_text("3 none with a key")

    def key():
        return page.locator(".keys input:checked").evaluate_all(
            "boxes => boxes.map(box => box.value).join('')"
        )

    page.locator(".keys fieldset").nth(1).get_by_label("C").check()
    expect(page.locator(".keys output").nth(1)).to_have_text("Saved")
    page.reload()
    assert key() == "C"
    for typed, meant in [("abc", "ABC"), ("Q1\tB\nQ2\tC\nQ3\tA", "BCA")]:
        page.locator("details:has(textarea)").evaluate("part => part.open = true")
        page.locator("textarea").fill(typed)
        with page.expect_navigation():
            press(page, "Use this key")
        assert key() == meant


def test_a_key_is_sent_last_although_the_answers_have_its_letters_in_their_name(open_tab, tmp_path):
    (tmp_path / "turkey.csv").write_text("Q1,Q2,Q3\nA,B,A\nB,B,C\nA,C,C\nA,B,C\n")
    (tmp_path / "key.csv").write_text("item,key\nQ1,A\nQ2,B\nQ3,C\n")
    page = open_tab()
    with page.expect_navigation():
        page.locator("[data-upload]").set_input_files([tmp_path / "key.csv", tmp_path / "turkey.csv"])
    expect(page.locator("h1")).to_have_text("turkey")
    expect(page.locator(".tiles")).to_contain_text("3 all with a key")


def test_the_demo_opens_and_its_analysis_can_be_cancelled(open_tab):
    page = open_tab()
    press(page, "Try the demo")
    expect(page.locator("h1")).to_contain_text("simulated")
    press(page, "Analyse")
    press(page, "Cancel")
    expect(page.get_by_role("alert")).to_contain_text("cancelled")
    expect(page.get_by_role("button", name="Analyse", exact=True)).to_be_visible()
