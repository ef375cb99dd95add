import re
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from projects import REPOSITORY


def test_the_suite_runs_on_the_lowest_versions_that_are_allowed():
    texts = [(REPOSITORY / name).read_text() for name in ("requirements.txt", "scripts/install.py")]
    pins = re.findall(r"([\w.-]+)==([\w.]+)", "".join(texts))
    pinned = {canonicalize_name(name): Version(version) for name, version in pins}
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    lowest = {
        canonicalize_name(requirement.name): min(
            Version(bound.version) for bound in requirement.specifier
        )
        for requirement in map(Requirement, project["dependencies"])
    }
    assert lowest == {name: pinned[name] for name in lowest}
