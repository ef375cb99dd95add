"""The MovieLens archives that may be fetched from GroupLens."""

import logging
from hashlib import md5
from pathlib import Path

from dayzero.errors import InputError
from dayzero.runtime.files import write_atomically
from dayzero.runtime.progress import track_progress

logger = logging.getLogger(__name__)

GROUPLENS_URL = "https://files.grouplens.org/datasets/movielens/"
_MAX_DOWNLOAD_BYTES = 50_000_000  # The larger archive has 6 MB.
CHECKSUMS = {  # MD5, as GroupLens publishes them
    "ml-100k.zip": "0e33842e24a9c977be4e0107933c0723",
    "ml-1m.zip": "c4d9eecfca2ab87c1945afe126590906",
}


def download_if_missing(path: Path) -> None:
    """Download a known archive to `path`, if that is in `01_raw` and does not exist."""
    if path.exists() or path.name not in CHECKSUMS or path.parent.name != "01_raw":
        return
    from http.client import HTTPException
    from urllib.request import urlopen

    url = GROUPLENS_URL + path.name
    logger.info("Downloading %s. Its terms allow research use and no redistribution.", url)
    try:
        with track_progress(f"Downloading {path.name}"), urlopen(url, timeout=30) as response:
            content = response.read(_MAX_DOWNLOAD_BYTES)
        cause = "" if md5(content).hexdigest() == CHECKSUMS[path.name] else "its checksum is wrong"
    except (OSError, HTTPException) as error:
        cause = type(error).__name__
    if cause:
        raise InputError(
            f"{path} is absent, and could not be downloaded ({cause}). Get {url} and put it there."
        )
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
