"""Run the COPY and RUN instructions of the Dockerfile's build stage, with no container engine.

python3.14 scripts/build_image_files.py DIRECTORY

DIRECTORY stands for the stage's working directory. tests/service/test_image.py serves from it.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]


def main(directory: Path) -> None:
    """Build the stage in `directory`, which must not exist."""
    directory.mkdir()
    # The stage's `python` is the interpreter that runs this script.
    (bin_directory := directory.resolve() / ".bin").mkdir()
    (bin_directory / "python").symlink_to(Path(sys.executable).resolve())
    environment = os.environ | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    for line in (REPOSITORY / "Dockerfile").read_text().split("\nFROM ")[1].splitlines()[1:]:
        match line.split(maxsplit=1):
            case ["COPY", arguments]:
                *sources, destination = arguments.split()
                (directory / destination).mkdir(parents=True, exist_ok=True)
                for source in (REPOSITORY / name for name in sources):
                    if source.is_dir():
                        shutil.copytree(source, directory / destination, dirs_exist_ok=True)
                    else:
                        shutil.copy(source, directory / destination)
            case ["RUN", command]:
                subprocess.run(command, shell=True, cwd=directory, env=environment, check=True)
            case [] | ["WORKDIR" | "#", _]:
                pass
            case _:
                sys.exit(f"The build stage has an instruction that cannot be repeated: {line}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
