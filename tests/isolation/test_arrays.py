"""NumPy's entries: what they accept, and that they leave alone what they are said only to read."""

import asyncio
import contextlib
import itertools
import sys
import textwrap
import warnings

import pytest

import wsloop
from wsloop._isolation.models import arrays

np = pytest.importorskip("numpy")
pytest.importorskip("numpy.fft")
pytest.importorskip("numpy.random")


def reason(body):
    app = {"np": np, "A": np.ones((4, 4)), "shared": [], "B": np.frombuffer(bytearray(8))}
    exec(f"async def task():\n{textwrap.indent(body, '    ')}", app)
    with contextlib.closing(app["task"]()) as coro:
        return str(wsloop.explain(coro))


@pytest.mark.parametrize(
    "body",
    [
        "return float((A @ A.T).sum()), A[1:, ::2].mean(axis=0).tolist(), f'{A.max():.1f}'",
        "x = np.sqrt(A)\nx += 1\nx[x > 1] = 0\nnp.add(x, A, out=x)\nreturn len(x), x.shape[0]",
        "x = A.copy()\nx.sort()\nreturn np.linalg.norm(x), np.abs(np.fft.rfft(A[0]))",
        "x = np.random.default_rng(1).normal(size=9).astype(np.float32)\nreturn np.median(x)",
        "return np.zeros(3, dtype=int), np.array([[1.0]], dtype='f4'), np.percentile(A, 5)",
    ],
)
def test_accepted(body):
    assert reason(body).startswith("isolated")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        *[
            (body, "may write to")
            for body in [
                "A[0] = 1",
                "x = A.T[0]\nx *= 2",
                "np.asarray(A).reshape(16).fill(0)",
                "np.array(A, copy=False).sort()",
                "np.array_split(A, 2)[0][0] = 1",
                "np.add(1, 1, A)",
                "np.sqrt(2, out=(A,))",
                "np.ones((4, 4)).cumsum(0, None, A)",
                "np.median(A, overwrite_input=True)",
                "np.random.default_rng().shuffle(A)",
                "for row in A:\n row += 1",
            ]
        ],
        ("np.array([shared, 1], dtype=object)[0].append(1)", "append"),
        ("np.random.rand()", "rand"),
        ("np.float64(1).tofile('x')", "tofile"),
        ("np.add.at(A, 0, 1)", "`at`"),
        ("return B.sum()", "`B`"),
    ],
)
def test_refused(body, cause):
    assert cause in reason(body)
    assert not reason(body).startswith("isolated") or "waits for its turn" in reason(body)


def entries():
    for module, table in arrays.FUNCTIONS.items():
        for name, count in table.items():
            yield getattr(sys.modules[module], name), count
    for name, count in arrays.METHODS.items():
        if hasattr(np.ndarray, name):
            yield getattr(np.ndarray, name), count


def test_no_entry_writes_what_it_is_said_only_to_read():
    samples = [lambda: np.array([[4.0, 1.0], [1.0, 3.0]]), lambda: np.array([1, 0]), lambda: 1]
    for function, count in entries():
        for length in range(1, min(count, 4) + 1):
            for makers in itertools.product(samples, repeat=length):
                given = [make() for make in makers]
                result = None
                with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
                    result = function(*given)
                for value, make in zip(given, makers, strict=True):
                    assert np.array_equal(value, make()), function
                    if function.__name__ in arrays.COPYING and isinstance(result, np.ndarray):
                        assert not np.shares_memory(result, value), function


def test_steps_that_use_arrays_move(keen_loop):
    table = np.arange(1000.0)

    async def job(seed):
        noise = np.random.default_rng(seed).normal(size=1000)
        noise += table
        return np.sort(noise)[:3].tolist()

    async def main():
        return await asyncio.gather(*map(job, range(6)))

    loop = keen_loop()
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        assert runner.run(main()) == asyncio.run(main())
    assert loop._turns.sampler.planner.steps_moved >= 4
