import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import foilscope as fs
from foilscope.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = [page for page in PAGES if page.name.startswith("tutorial-")]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            assert words[0] == "foilscope", line
            result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            print(result.output)


def unprinted(sample, printed):
    """The sample's lines that were not printed. Spacing is free, and ... stands for any stretch of a line."""
    flowing = " ".join(printed.split())
    patterns = {
        line: ".{0,600}?".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        for line in sample.splitlines()
    }
    return [line for line, pattern in patterns.items() if not re.search(pattern, flowing)]


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_tutorials_run_and_print_what_they_show(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for language, block in blocks(page):
        if language == "sh":
            run_commands(block)
        elif language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "text":
            assert unprinted(block, printed) == [], printed
        printed += capsys.readouterr().out
    assert printed


def examples(page):
    """The page's Python, if it brings its own simulated answers."""
    code = "\n".join(block for language, block in blocks(page) if language == "python")
    return code if re.search(r"^\w+ = (fs\.simulate|demo_responses)", code, re.MULTILINE) else ""


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page not in TUTORIALS], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples(page), {})


def test_the_reference_has_every_command_and_option_and_no_other():
    page = (ROOT / "docs" / "commands.md").read_text("utf-8")
    sections = dict(re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)", page, re.DOTALL | re.MULTILINE))
    assert set(re.findall(r"`foilscope ([a-z]+)", page)) == set(main.commands)
    for name, command in main.commands.items():
        options = {word for p in command.params for word in (*p.opts, *p.secondary_opts) if word[0] == "-"}
        text = sections.get(name, "") + sections["Reading options"] * ("--key" in options)
        assert set(re.findall(r"`(--?[a-z][a-z-]*)", text)) == options, name


def test_the_reference_has_every_public_name_and_no_other():
    page = (ROOT / "docs" / "library.md").read_text("utf-8")
    assert set(re.findall(r"`fs\.(\w+)", page)) == set(fs.__all__)
    assert all(getattr(fs, name) for name in fs.__all__)
    for module, heading in ((fs.plots, "Figures"), (fs.simulate, "Simulation")):
        section = page.partition(f"## {heading}")[2].partition("\n## ")[0]
        assert set(module.__all__) - set(re.findall(r"`(\w+)", section)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    folders = ("src", "benchmarks", "docs")
    paths = [f"/{path.as_posix()}" for folder in folders for path in (ROOT / folder).rglob("*.py")]
    named = re.findall(r"`(?:\.\./)*([\w/]+\.py)`", page.read_text("utf-8"))
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_citation_has_the_version():
    assert f"\nversion: {fs.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", page.read_text("utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
