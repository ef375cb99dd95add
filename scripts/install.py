"""Build a virtual environment, with a torch that leaves out CUDA on a machine with no GPU.

python3 scripts/install.py DIRECTORY PIP_ARGUMENT...
"""

import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

TORCH_REQUIREMENT = "torch==2.16.0"
CPU_INDEX_URL = "https://download.pytorch.org/whl/cpu"


def has_gpu() -> bool:
    """Return whether nvidia-smi is installed and lists a GPU."""
    smi = shutil.which("nvidia-smi")
    return smi is not None and subprocess.run([smi, "-L"], capture_output=True).returncode == 0


def main(directory: Path, arguments: list[str]) -> None:
    """Create the environment `directory`, and run `pip install` there with `arguments`."""
    if sys.version_info[:2] not in ((3, 14), (3, 15)):  # Kedro does not run on a later one yet.
        sys.exit("dayzero needs Python 3.14 or 3.15. Name it, as in: make run PYTHON=python3.14")
    if not (directory / "bin/pip").exists():
        venv.create(directory, with_pip=True, symlinks=True)
    pip = [str(directory / "bin/python"), "-m", "pip", "install", "--disable-pip-version-check"]
    torch_requirement = TORCH_REQUIREMENT
    # On Linux, PyPI's torch brings several gigabytes of CUDA libraries.
    if platform.system() == "Linux" and not has_gpu():
        cpu_install = [
            *pip,
            "--no-deps",
            "--retries",
            "1",
            "--index-url",
            CPU_INDEX_URL,
            f"{TORCH_REQUIREMENT}+cpu",
        ]
        if subprocess.run(cpu_install, capture_output=True).returncode:
            print("PyTorch's own index has no torch for this machine, so PyPI's is installed.")
    elif (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        torch_requirement = ""  # It has no build for Intel Macs.
    subprocess.run([*pip, *filter(None, [torch_requirement]), *arguments], check=True)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), sys.argv[2:])
    except subprocess.CalledProcessError:
        sys.exit("The installation failed: see pip's message above.")
