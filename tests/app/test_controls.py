"""The library's messages in terms of the app's controls."""

import ast
import re
from pathlib import Path

import pytest

import foilscope
from foilscope.app.controls import in_app_terms

FLAG = r"(?<![\w-])--[a-z][a-z-]*"
IN_THE_FORM = "open “Change how the files are read” on the page Files."


def library_texts():
    """Every text below the two fronts that is no docstring. Of an f-string, these are the fixed parts."""
    package = Path(foilscope.__file__).parent
    for path in package.rglob("*.py"):
        if path.relative_to(package).parts[0] not in ("cli", "app", "runs", "report"):
            nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
            yield from (node.value for node in texts if isinstance(node.value, str))


def test_every_flag_in_the_library_becomes_a_control_or_is_said_to_need_the_command():
    with_flags = [text for text in library_texts() if re.search(FLAG, text)]
    assert len(with_flags) > 20
    for text in with_flags:
        shown = in_app_terms(text)
        assert shown != text
        for flag in re.findall(FLAG, shown):
            assert f"The app has no control for {flag}." in shown


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give --layout wide.", "Give “wide” under “Layout”."),
        ("Give --attempts first or last.", "Give “first” or “last” under “Attempts that count”."),
        ("Give --missing=8,9, or not.", "Give “8,9” under “Codes for no answer”, or not."),
        ("Give --missing *.", "Give “*” under “Codes for no answer”."),
        ('Give --only "form=A or B" then.', "Give “form=A or B” under “Only these rows” then."),
        ("Give --key first-row if so.", "Give “first-row” under “Type or paste a key” if so."),
        ("Those which --items can name.", "Those which “Question columns” can name."),
        ("Give --scale.", "Give a tick at “This is a rating scale, which has no key”."),
        ("Use --only or --items.", "Use “Only these rows” or “Question columns”."),
        (
            "A column (--form), a map (--forms).",
            "A column (“Each student's version”), a map (“Map of versions”).",
        ),
    ],
)
def test_a_flag_and_its_value_become_a_control(message, expected):
    assert in_app_terms(message).partition(" For ")[0] == expected


def test_each_place_is_explained_once():
    assert in_app_terms("Give --id or --sheet.").endswith(f"workbook”. For that, {IN_THE_FORM}")
    shown = in_app_terms("Give --id, --sheet, --id or --forms.")
    assert (
        f". For “Students' ids” or “Sheet of the workbook”, {IN_THE_FORM} For “Map of versions”, add" in shown
    )


@pytest.mark.parametrize(
    ("flag", "entry"), [("--n-options", "n_options under [reading]"), ("--order", "order under [settings]")]
)
def test_an_option_without_a_control_is_said_to_need_the_command_or_the_run_file(flag, entry):
    shown = in_app_terms(f"Give {flag} 9.")
    assert shown.startswith(f"Give {flag} 9. The app has no control for {flag}. That needs the command")
    assert entry in shown


def test_the_users_own_dashes_stay():
    message = "Column --notes has the answers -- and i--id."
    assert in_app_terms(message) == message
