"""The finder's clocks against plain dicts, and its reading of bytecode against the compiler's."""

import argparse
import asyncio
import dis
import random
import tarfile
from pathlib import Path
from types import CodeType

import pytest

from wsloop._cpython.operands import stack_depths, uses, variable_names
from wsloop._races.clocks import advanced, merged, time_of


def test_clocks_agree_with_dicts():
    choose = random.Random(1)
    actors = [*range(12), *choose.sample(range(100_000), 30)]
    pairs = [(None, {})]
    for _ in range(1500):
        clock, times = choose.choice(pairs[-30:])
        if choose.random() < 0.6:
            actor, time = choose.choice(actors), choose.randrange(1, 1000)
            clock, more = advanced(clock, actor, time), {actor: time}
        else:
            other, more = choose.choice(pairs)
            clock = merged(clock, other)
            assert merged(clock, other) is clock
        pairs.append((clock, {a: max(times.get(a, 0), more.get(a, 0)) for a in actors}))
    for clock, times in pairs[1:]:
        assert {actor: time_of(clock, actor) for actor in actors} == times


def nested(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


RARE = """
async def rare(a):
    async with a as b, a:
        async for c in b:
            try:
                yield [d async for d in c if await d]
            except* KeyError:
                match a:
                    case [1, *e] | {"k": e} | int(real=e) if a:
                        del a[e:], a.b
            finally:
                print(*a, f"{a!r:{b}}", **c)
def delegating(a):
    return (yield from a) or (x for x in a)
"""


@pytest.mark.parametrize("module", [None, argparse, tarfile, asyncio.base_events, asyncio.tasks])
def test_operands_lie_within_the_stack(module):
    source = RARE if module is None else Path(module.__file__).read_text()
    for code in nested(compile(source, "sample", "exec")):
        depths = stack_depths(code)
        assert 0 <= min(depths.values()) <= max(depths.values()) <= code.co_stacksize
        # The compiler leaves nothing but the result on the stack, so an error anywhere shows here.
        for instruction in dis.get_instructions(code):
            if instruction.opname == "RETURN_VALUE" and instruction.offset in depths:
                assert depths[instruction.offset] == 1, code
        for use in uses(code):
            first = 0 if use.operation.name == "CELL" else len(variable_names(code))
            assert first <= use.slot < use.slots or use.operation.name == "GLOBAL"
