"""The manual's examples have no races."""

import pytest

from tests import programs
from tests.test_docs import SERVERS, examples

RUNNABLE = [each for each in examples() if each.values[1] != "not run" and "run(" in each.values[0]]


@pytest.mark.slow
@pytest.mark.parametrize(("code", "key", "value"), RUNNABLE)
def test_example(code, key, value, request, tmp_path):
    for server in value.split() if key == "needs" else ():
        request.getfixturevalue(SERVERS[server])
    programs.write(tmp_path / "app.py", code)
    result = programs.run("-m", "wsloop", "--check", "app.py", cwd=tmp_path)
    assert "To fix it" not in result.stderr, result.stderr
    # An example may assert what its workers did, and a checked loop has none.
    assert result.returncode == 0 or ".metrics()" in code, result.stderr
