"""Run the pipelines for each protocol of the two papers, and show their figures beside ours.

Run it again after an interruption: the lists that were finished are not computed again.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import pandas as pd

from dayzero.lineage.versions import DatasetVersions
from dayzero.runtime.output import format_aligned_table

PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
ARCHIVES = {"paper_rm2": "ml-100k.zip", "paper_notebook": "ml-1m.zip", "paper_written": "ml-1m.zip"}
COMMENT_PATTERNS = ("reddit/movie_comments*", "database.sqlite", "reddit", "RC_*")


def get_latest_path(dataset: Path) -> str:
    """Return the path of the latest version of `dataset`."""
    versions = DatasetVersions(str(dataset))
    return versions.get_address(versions.list_complete()[0])


def main(data_directory: Path, comments: Path | None, environments: list[str]) -> None:
    """Run the pipelines, and print each report's path and its comparison with the paper.

    Args:
        data_directory: Holds the MovieLens archives.
        comments: The comments to mine, by default any that `data_directory` holds.
        environments: The Kedro environments to run.
    """
    if not data_directory.is_dir():
        sys.exit(f"{data_directory} is not a directory.")
    comments = comments or next(
        (data_directory / name for name in COMMENT_PATTERNS if any(data_directory.glob(name))), None
    )
    if comments is None:
        print(
            f"{data_directory} holds no Reddit comments, so the demo's reviews are mined.",
            file=sys.stderr,
        )
    for environment in environments:
        archive, sources = data_directory / ARCHIVES[environment], {}
        if archive.exists():  # Otherwise the pipeline downloads it.
            sources["catalogue"] = str(archive.resolve())
        if comments:
            sources["comments"] = str(comments.resolve())
        params = ",".join(f"{name}={path}" for name, path in sources.items())
        command = [sys.executable, "-m", "kedro", "run", "--env", environment]
        if status := subprocess.call(
            [*command, *(["--params", params] if params else [])], cwd=PROJECT_DIRECTORY
        ):
            sys.exit(status)
    for environment in environments:
        layer = PROJECT_DIRECTORY / "data" / environment / "08_reporting"
        comparison = pd.read_csv(get_latest_path(layer / "beside_the_paper.csv"))
        print(f"\n{get_latest_path(layer / 'report.html')}\n{format_aligned_table(comparison)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=PROJECT_DIRECTORY / "data/01_raw")
    parser.add_argument("--comments", type=Path, help="a file, a directory or a pattern")
    parser.add_argument("--only", choices=ARCHIVES, action="append")
    options = parser.parse_args()
    main(options.data, options.comments, options.only or list(ARCHIVES))
