"""Installed outside the checkout, from a wheel, an sdist or a git URL, wsloop runs the demo."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]


def run(*command, cwd, **variables):
    # Unoptimised, as what is checked is that the right files travel.
    environment = {**os.environ, "WSLOOP_CFLAGS": "-O0", "PYTHONPATH": "", **variables}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout's files as they are now, with nothing built, committed to a new repository."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", "-q", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm.", cwd=copy)
    return copy


@pytest.mark.parametrize("source", ["wheel from sdist", "git"])
def test_installed_copy_runs_the_demo(source, repository, tmp_path):
    if source == "git":
        requirement = f"git+file://{repository}"
    else:
        run(sys.executable, "-m", "build", "-o", tmp_path / "dist", cwd=repository)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    target = tmp_path / "site-packages"
    install = "-m", "pip", "install", "--no-cache-dir", "--target", target, requirement
    run(sys.executable, *install, cwd=tmp_path)
    shutil.copy(ROOT / "docs" / "demo.py", tmp_path)

    def python(*arguments):
        return run(sys.executable, *arguments, cwd=tmp_path, PYTHONPATH=str(target))

    assert python("-c", "import wsloop; print(wsloop.__path__[0])") == f"{target / 'wsloop'}\n"
    assert (target / "wsloop" / "py.typed").exists()
    assert "200 of 200 answers right, on WSLoop" in python("demo.py")
