import errno
import json
import os
import shutil
import stat

import pytest

from foilscope import files
from foilscope.errors import InputError

RECORD = "summary.json"


def publish(folder, text, *names, **keywords):
    files.publish(folder, dict.fromkeys(names, text), RECORD, **keywords)


def contents(folder):
    paths = [path for path in folder.rglob("*") if not path.is_dir()]
    assert not any(path.is_symlink() for path in paths)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def without_links(*_, **__):
    raise OSError(errno.EPERM, "Operation not permitted")


@pytest.fixture(params=["links", "no hard links", "no symbolic links"])
def earlier(request, tmp_path, monkeypatch):
    if request.param != "links":
        monkeypatch.setattr(os, "link" if "hard" in request.param else "symlink", without_links)
    publish(tmp_path, "old", "report.html", "tables/items.csv", "tables/stale.csv")
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "tables" / "mine.csv").write_text("mine")
    return contents(tmp_path)


def test_a_new_run_replaces_its_own_files_and_no_others(tmp_path, earlier):
    publish(tmp_path, "new", "report.html", "tables/items.csv", facts={"n": 1})
    after = contents(tmp_path)
    assert json.loads(after.pop(RECORD))["n"] == 1
    assert after == {
        "report.html": b"new",
        "tables/items.csv": b"new",
        "notes.txt": b"mine",
        "tables/mine.csv": b"mine",
    }


def test_an_interrupt_after_any_move_leaves_one_whole_result(tmp_path, earlier, monkeypatch):
    replace, seen = os.replace, []
    for step in range(20):
        publish(tmp_path, "old", "report.html", "tables/items.csv", "tables/stale.csv")
        calls = iter(range(100))

        def interrupted(source, target, step=step, calls=calls):
            replace(source, target)
            if next(calls) == step:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", interrupted)
            try:
                publish(tmp_path, "new", "report.html", "tables/items.csv")
            except KeyboardInterrupt:
                files.check(tmp_path, RECORD, [])
        seen.append(contents(tmp_path))
    assert seen[0] == earlier
    assert seen[-1]["report.html"] == b"new"
    assert all(state in (earlier, seen[-1]) for state in seen)


@pytest.mark.parametrize("name", ["report.html", RECORD])
def test_a_strangers_file_in_the_way_is_refused(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=f"{name} is not on record"):
        files.check(tmp_path, RECORD, ["report.html"])
    with pytest.raises(InputError, match=f"{name} .* left alone"):
        publish(tmp_path, "new", "report.html")
    assert contents(tmp_path) == {name: b"{}"}


def test_a_table_that_is_edited_while_the_new_ones_are_written_is_kept(tmp_path, earlier):
    def meanwhile(path):
        path.write_text("new")
        (tmp_path / "tables" / "items.csv").write_text("edited")

    with pytest.raises(InputError, match="has changed"):
        publish(tmp_path, meanwhile, "tables/items.csv")
    assert contents(tmp_path) == earlier | {"tables/items.csv": b"edited"}


def test_an_untouched_file_stays_known_as_edited(tmp_path, earlier):
    (tmp_path / "report.html").write_text("edited")
    publish(tmp_path, "new", "tables/items.csv", untouched=["report.html"])
    with pytest.raises(InputError, match=r"report\.html has changed"):
        publish(tmp_path, "new", "report.html")
    assert (tmp_path / "report.html").read_text() == "edited"


def test_a_record_cannot_claim_files_outside_the_folder(tmp_path):
    publish(tmp_path / "out", "same", "report.html", "model.zip")
    (tmp_path / "thesis.txt").write_text("same")
    record = tmp_path / "out" / RECORD
    record.write_text(record.read_text().replace("report.html", "../thesis.txt"))
    publish(tmp_path / "out", "new", "tables/items.csv")
    assert (tmp_path / "thesis.txt").read_text() == "same"


def test_a_folder_as_release_0_2_0_left_it_is_taken_over(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "items.csv").write_bytes(b"abc")
    digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    record = {"program": "foilscope", "version": "0.2.0", "files": {"tables/items.csv": digest}}
    (tmp_path / RECORD).write_text(json.dumps(record))
    shutil.copytree(tmp_path / "tables", tmp_path / files.STAGE / "new" / "tables")
    publish(tmp_path, "new", "report.html")
    assert sorted(contents(tmp_path)) == ["report.html", RECORD]


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (tmp_path / "model.zip").touch(mode=0o600)
    (tmp_path / "latest.zip").symlink_to("model.zip")
    files.replace_file(tmp_path / "latest.zip", "new")
    assert (tmp_path / "model.zip").read_text() == "new"
    assert stat.S_IMODE((tmp_path / "model.zip").stat().st_mode) == 0o600


def test_a_folder_that_cannot_be_written_is_refused(tmp_path, monkeypatch):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("tempfile.TemporaryFile", read_only)
    with pytest.raises(InputError, match=r"cannot be written to \(Read-only"):
        files.check(tmp_path / "new" / "results", RECORD, ["report.html"])
    assert not list(tmp_path.iterdir())
