import pytest

import wsloop


@pytest.fixture(params=["auto", False], ids=["default", "no workers"])
def run(request):
    """tests/guard runs these libraries from parallel code."""
    return lambda main: wsloop.run(main, parallel=request.param)
