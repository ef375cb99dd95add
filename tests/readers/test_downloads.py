import hashlib

import pytest
from file_servers import serve_directory

from dayzero import InputError
from dayzero.readers import downloads


@pytest.fixture
def archive_path(tmp_path, monkeypatch):
    """The download path of ml-1m.zip, with a loopback server in the role of GroupLens."""
    (tmp_path / "ml-1m.zip").write_bytes(b"published")
    monkeypatch.setitem(downloads.CHECKSUMS, "ml-1m.zip", hashlib.md5(b"published").hexdigest())
    with serve_directory(tmp_path) as url:
        monkeypatch.setattr(downloads, "GROUPLENS_URL", url)
        yield tmp_path / "01_raw/ml-1m.zip"


def test_an_absent_archive_is_downloaded_and_a_supplied_one_is_left_alone(archive_path):
    downloads.download_if_missing(archive_path)
    assert archive_path.read_bytes() == b"published"
    archive_path.write_bytes(b"the user's own")
    downloads.download_if_missing(archive_path)
    assert archive_path.read_bytes() == b"the user's own"


def test_a_failed_download_leaves_nothing(archive_path, tmp_path):
    (tmp_path / "ml-1m.zip").write_bytes(b"publi")
    with pytest.raises(InputError, match="checksum is wrong"):
        downloads.download_if_missing(archive_path)
    (tmp_path / "ml-1m.zip").unlink()
    with pytest.raises(InputError, match="put it there"):
        downloads.download_if_missing(archive_path)
    assert not list(archive_path.parent.glob("*"))
