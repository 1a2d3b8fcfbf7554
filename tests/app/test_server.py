"""Who may ask, and what becomes of uploads and of workers."""

import html
import json
import os
import re
import shlex
import socket
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
import pytest
from canvas_quiz import write_export
from click.testing import CliRunner
from cluster import wait_until

from foilscope.app.launcher import launcher_for
from foilscope.cli import main
from foilscope.runs import load_run

ANSWERS = b"id,Q1,Q2,Q3\n17,A,B,A\n18,B,B,C\n19,A,C,C\n"


def ask(app, path, body=None, *, token=True, **headers):
    """The status, and the text or the address of a redirect. With a body, it is a POST."""
    place = urlsplit(app.address)
    if token:
        headers["Cookie"] = f"foilscope-{place.port}={place.query.removeprefix('token=')}"
    connection = HTTPConnection(place.netloc, timeout=60)
    connection.request("GET" if body is None else "POST", path, body, headers)
    answer = connection.getresponse()
    text = answer.getheader("location") or answer.read().decode()
    connection.close()
    return answer.status, text


def upload(app, name, content, to="/"):
    status, text = ask(app, f"{to}upload?{urlencode({'file': name})}", content, accept="application/json")
    return json.loads(text)["then"].removesuffix("files") if status == 200 else json.loads(text)["message"]


def test_it_listens_on_loopback_only(app):
    listening = [one for one in psutil.Process(app.process.pid).net_connections() if one.status == "LISTEN"]
    assert [one.laddr.ip for one in listening] == ["127.0.0.1"]


def test_the_token_the_host_and_the_origin_are_all_needed(app):
    assert ask(app, "/")[0] == 200
    assert ask(app, f"/?{urlsplit(app.address).query}", token=False) == (303, "/")
    refused = [
        ask(app, "/", token=False),
        ask(app, "/?token=%C3%A9", token=False),
        ask(app, "/static/app.js", token=False),
        ask(app, "/try_demo", "", token=False),
        ask(app, "/", Host="elsewhere.example"),
        ask(app, "/try_demo", "", Origin="http://elsewhere.example"),
        ask(app, "/try_demo", "", Origin="http://127.0.0.1:1"),
        ask(app, "/try_demo", "", Origin="null"),
    ]
    assert {status for status, _ in refused} == {403}
    assert not list(app.folder.glob("mechanics*"))


@pytest.mark.parametrize(
    "name", ["../../out.csv", "..\\..\\out.csv", "..", "", "run.toml", "a\0b", "é" * 300, "CON.csv"]
)
def test_an_upload_stays_in_its_analysis_whatever_its_name(app, name):
    def everything():
        return {path for path in app.home.rglob("*") if path.is_file()}

    before = everything()
    project = upload(app, name, ANSWERS)
    [kept] = [path for path in everything() - before if path.read_bytes() == ANSWERS]
    assert (kept.parent.name, kept.parents[2]) == ("inputs", app.folder)
    assert kept.stem != "CON"
    assert "What was understood" in ask(app, f"{project}files")[1]
    ask(app, f"{project}delete", "")
    assert everything() == before


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(app):
    before = set(app.folder.iterdir())
    headers = {"Content-Length": "5000000000", "accept": "application/json"}
    status, text = ask(app, "/upload?file=huge.csv", b"", **headers)
    assert (status, "the limit is 4,000,000,000" in text) == (400, True)
    assert set(app.folder.iterdir()) == before


def test_the_same_answers_are_not_pooled_twice_and_a_key_is_known_by_its_name(app):
    project = upload(app, "twice.csv", ANSWERS)
    assert "count twice" in upload(app, "copy.csv", ANSWERS, project)
    upload(app, "Answer key.csv", b"item,key\nQ1,A\nQ2,B\nQ3,C\n", project)
    assert "all with a key" in ask(app, f"{project}files")[1]


def test_deleting_spares_the_users_own_files(app):
    project = upload(app, "spared.csv", ANSWERS)
    (app.folder / "spared/notes.txt").write_text("mine")
    ask(app, f"{project}delete", "")
    assert [path.name for path in (app.folder / "spared").iterdir()] == ["notes.txt"]
    assert "still in" in ask(app, "/")[1]
    assert ask(app, f"{project}files")[0] == 404


def test_a_decision_that_the_reader_refuses_is_not_kept(app):
    project = upload(app, "refused.csv", ANSWERS)
    ask(app, f"{project}key", "key=ABC")
    before = (app.folder / "refused/run.toml").read_bytes()
    for form in (
        "item=Q9&action=drop",
        "item=Q1&action=rekey",
        "item=Q1&action=burn",
        "item=Q1&action=rekey&option=long",
    ):
        assert ask(app, f"{project}decide", form, accept="application/json")[0] == 400
    assert (app.folder / "refused/run.toml").read_bytes() == before


def messages(app, address):
    """The text of a page's banners and notes."""
    found = re.findall(r'<p class="banner.*?</p>|<li>[^<]*</li>', ask(app, address)[1], re.DOTALL)
    return html.unescape(" ".join(found))


def test_a_refusal_names_the_controls_that_mend_it(app):
    project = upload(
        app, "versions.csv", b"id,version,Q1,Q2,Q3\n1,A,A,B,A\n2,B,B,B,C\n3,A,A,C,C\n4,B,A,C,B\n"
    )
    refusal = messages(app, f"{project}files")
    assert "a form map with “Map of versions”" in refusal
    assert "“version=A” under “Only these rows”" in refusal
    assert "--" not in refusal
    assert "--" not in ask(app, f"{project}decide", "item=Q1&action=drop", accept="application/json")[1]
    ask(app, f"{project}reading", urlencode({"only": "version=A"}))
    assert "What was understood" in ask(app, f"{project}files")[1]


def test_notes_and_warnings_name_controls_too(app):
    project = upload(app, "notes.csv", b"Q1,Q2,Q3\nA,B,A\nB,B,C\nA,C,C\n")
    assert "To use a column, give “Students' ids”. For that, open" in messages(app, f"{project}files")
    project = upload(app, "again.csv", ANSWERS + b"17,B,C,A\n")
    assert "give “first” under “Attempts that count”" in messages(app, f"{project}files")


@pytest.mark.parametrize(("word", "shown"), [("first-row", "all with a key"), ("none", "none with a key")])
def test_the_first_row_can_be_declared_the_key_or_not(app, word, shown):
    rng = np.random.default_rng(0)
    key = rng.choice(list("ABCD"), 30)
    answers = np.where(rng.random((60, 30)) < 0.5, key, rng.choice(list("ABCD"), (60, 30)))
    project = upload(app, "first.txt", "\n".join(map("".join, [key, *answers])).encode())
    assert f"“{word}” under “Type or paste a key”" in messages(app, f"{project}files")
    ask(app, f"{project}key", f"key={word}")
    assert shown in ask(app, f"{project}files")[1]


def test_a_failed_analysis_says_what_only_the_run_file_can_mend(app):
    rows = [f"{n},{wave},A,{'AB'[n % 2]},{'ABC'[n % 3]}\n" for n in range(6) for wave in ("red", "blue")]
    project = upload(app, "waves.csv", "".join(["id,wave,Q1,Q2,Q3\n", *rows]).encode())
    ask(app, f"{project}reading", "occasion=wave")
    ask(app, f"{project}analyse", "")
    wait_until(lambda: "failed" in ask(app, f"{project}status")[1])
    assert "no control for --order. That needs the command" in messages(app, f"{project}progress")


def test_a_key_is_not_known_by_a_part_of_a_word(app):
    project = upload(app, "spring.csv", ANSWERS)
    upload(app, "turkey.csv", ANSWERS.replace(b"\n1", b"\n2"), project)
    assert [path.name for path in load_run(app.folder / "spring/run.toml").inputs][1:] == ["turkey.csv"]


def test_a_clicked_key_completes_the_marking_or_else_regrades(app):
    def run():
        return load_run(app.folder / "clicked/run.toml")

    project = upload(app, "clicked.csv", ANSWERS)
    for option in "AB":
        ask(app, f"{project}pick", f"item=Q1&option={option}")
    assert (run().reading, run().decisions.items) == ({"rekey": {"Q1": ["B"]}}, [])
    ask(app, f"{project}key", "key=ABC")
    ask(app, f"{project}pick", "item=Q1&option=B")
    assert ("rekey" in run().reading, run().decisions.rekey) == (False, {"Q1": ["B"]})
    ask(app, f"{project}pick", "item=Q1&option=A")
    assert run().decisions.items == []
    ask(app, f"{project}decide", "item=Q1&action=accept&option=A&option=B")
    assert run().decisions.accept == {"Q1": ["B"]}


@pytest.mark.parametrize("ending", ["cancel", "killed worker", "killed app"])
def test_no_worker_is_left_and_no_decision_lost(app, tmp_path, ending):
    project = upload(app, "ending.csv", write_export(tmp_path / "quiz.csv", 40).read_bytes())
    ask(app, f"{project}decide", "item=103&action=drop")
    ask(app, f"{project}analyse", "")
    [worker] = psutil.Process(app.process.pid).children()
    if ending == "cancel":
        ask(app, f"{project}cancel", "")
    elif ending == "killed worker":
        worker.kill()
        wait_until(lambda: "stopped before its end" in ask(app, f"{project}progress")[1])
    else:
        app.kill()
        app.start()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    folder = app.folder / project.split("/")[2]
    assert not (folder / "report.html").exists()
    assert '"103"' in (folder / "run.toml").read_text("utf-8")


def test_the_launcher_goes_on_the_desktop_and_replaces_only_itself(app):
    (app.home / "Desktop").mkdir()
    for _ in range(2):
        assert ask(app, "/launcher", "", accept="application/json")[0] == 200
    [launcher] = (app.home / "Desktop").iterdir()
    assert os.access(launcher, os.X_OK)
    assert str(app.folder) in launcher.read_text()
    launcher.write_text("mine")
    assert ask(app, "/launcher", "", accept="application/json")[0] == 400
    assert launcher.read_text() == "mine"


def test_a_folders_name_stays_text_in_a_launcher():
    command = ["/a b/python", "it's 100% $HOME"]
    assert shlex.split(launcher_for("darwin", command)[1].splitlines()[-1]) == ["exec", *command]
    assert """Exec="/a b/python" "it's 100%% \\\\$HOME"\n""" in launcher_for("linux", command)[1]
    assert """"/a b/python" "it's 100%% $HOME"\r\n""" in launcher_for("win32", command)[1]


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = CliRunner().invoke(main, ["app", str(tmp_path), "--no-browser", "--port", port])
    assert (result.exit_code, f"Port {port} cannot be used" in result.stderr) == (2, True)


def test_quitting_on_the_page_ends_the_app(app):
    assert "has stopped" in ask(app, "/leave", "")[1]
    assert app.process.wait(30) == 0
