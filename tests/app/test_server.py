"""Who may ask, and what becomes of uploads and of workers."""

import json
import os
import shlex
import socket
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
from canvas_quiz import write_export
from click.testing import CliRunner
from cluster import wait_until

from foilscope.app.launcher import launcher_for
from foilscope.cli import main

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
