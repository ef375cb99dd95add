"""The Kedro datasets, outside a run."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from kedro.io import DatasetError, Version

from dayzero.lineage.redacted_paths import collect_full_paths
from dayzero.pipelines.provenance.datasets import TextDataset
from dayzero.pipelines.provenance.sources import RawDataset
from dayzero.runtime.files import write_atomically
from dayzero.runtime.redaction import redact_paths


def build_version(day):
    return Version(None, f"2020-01-0{day}T00.00.00.000Z")


def test_a_killed_save_and_a_stray_directory_never_load(tmp_path):
    path = tmp_path / "note.txt"
    TextDataset(str(path), build_version(1)).save("complete")
    script = (
        "import os; from dayzero.pipelines.provenance.datasets import TextDataset as D;"
        "os.fsync = lambda file: os.kill(os.getpid(), 9);"
        f"D({str(path)!r}).save('half')"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    shutil.copytree(path / build_version(1).save, path / "backup")
    (path / "backup/note.txt").write_text("stray")
    assert len(list(path.iterdir())) == 3
    assert TextDataset(str(path)).load() == "complete"
    # The next run removes what the killed one left, and not what another is writing.
    with write_atomically(path / build_version(2).save / "note.txt") as active_path:
        for temporary_path in (temporary_paths := list(path.rglob("*.partial"))):
            os.utime(temporary_path, (0, 0))
        TextDataset(str(path)).versions.directory.remove_temporary_files()
        assert (len(temporary_paths), list(path.rglob("*.partial"))) == (2, [active_path])


def test_an_altered_version_is_refused(tmp_path):
    dataset = TextDataset(str(tmp_path / "note.txt"))
    dataset.save("complete")
    Path(dataset.path).write_text("compl")
    with pytest.raises(DatasetError, match="has changed since it was saved"):
        dataset.load()


def test_concurrent_runs_read_their_own_outputs(tmp_path):
    first, second = (TextDataset(str(tmp_path / "note.txt"), build_version(day)) for day in (1, 2))
    first.save("first")
    second.save("second")
    first.release()
    assert (first.load(), second.load()) == ("first", "second")


def test_the_fingerprint_covers_sqlites_write_ahead_log(tmp_path):
    def compute_fingerprint():
        return RawDataset("ratings", str(tmp_path / "store.db")).compute_fingerprint()

    with closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute("CREATE TABLE events (user_id, item_id)")
        before, content = compute_fingerprint(), (tmp_path / "store.db").read_bytes()
        database.execute("INSERT INTO events VALUES ('u1', 'f1')")
        assert (tmp_path / "store.db").read_bytes() == content
        assert compute_fingerprint() != before


def test_a_databases_password_is_never_recorded():
    url = "postgresql://ann:s3c/ret@db.example/shop?password=s3c"
    raw = RawDataset("ratings", url)
    assert (raw.load().content, raw.origin, raw.compute_fingerprint()) == (url, "shop", None)
    assert redact_paths({"ratings": url}) == {"ratings": "…/shop"}
    assert collect_full_paths({"ratings": url}) == {}


def test_a_password_goes_only_with_the_database_that_it_is_for():
    secret_url = "postgresql://ann:secret@127.0.0.1:5432/shop"
    same_url, other_url = (f"postgresql://127.0.0.1:{port}/shop" for port in (5432, 5433))
    for url, expected in [(same_url, secret_url), (other_url, other_url)]:
        assert (
            RawDataset("ratings", url, credentials={"url": secret_url}).load().content == expected
        )
