"""Programs that the proof must accept, and programs that it must refuse for the right reason."""

import asyncio
import builtins
import json
import subprocess
import sys
import textwrap
import weakref

import pytest

from wsloop._isolation import allowed
from wsloop._isolation.verdict import explain

PRELUDE = """\
import array, asyncio, base64, binascii, bisect, bz2, cmath, collections, colorsys, decimal, enum
import fractions, functools, gzip, hashlib, heapq, hmac, html, io, itertools, json, logging, lzma
import math, operator, os, random, re, statistics, string, struct, sys, textwrap, threading, time
import types, unicodedata, zlib
shared = []
"""


def load(body, setup="", parameters=""):
    source = f"{PRELUDE}{setup}\nasync def task({parameters}):\n{textwrap.indent(body, '    ')}\n"
    namespace = {"__name__": "app"}
    exec(compile(source, "app.py", "exec"), namespace)
    return namespace


def judge(coro):
    try:
        return explain(coro)
    finally:
        coro.close()


def cases(table):
    """Each entry is a body, after any set-up and a line of dashes."""
    for entry in table:
        text, *expected = (entry,) if isinstance(entry, str) else entry
        setup, _, body = text.rpartition("\n--\n")
        yield pytest.param(setup, body, *expected, id=" ".join(text.split())[-60:])


ACCEPTED = [
    "return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(2, 50))",
    "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\n--\nreturn fib(9)",
    "def a(n): return n and b(n - 1)\ndef b(n): return a(n)\n--\nreturn a(3)",
    "def f(x, y=(1, 2), *, z='a'): return x, y, z\n--\nreturn f(1), f(*[1], **{'z': 2})",
    "def gen(n):\n yield 1\n yield from range(n)\n--\nreturn list(gen(3))",
    "async def inner(n): return n\n--\nreturn [await inner(i) for i in range(3)]",
    "def make(k): return lambda x: x * k\ndouble = make(2)\n--\nreturn double(2)",
    "def deco(f):\n @functools.wraps(f)\n def w(*a): return f(*a)\n return w\n"
    "@deco\ndef g(): return 1\n--\nreturn g()",
    "n = 0\ndef bump(by: int = 1) -> list[int]:\n nonlocal n\n n += by\nbump()\nreturn n",
    "return {i: [j for j in range(i)] for i in range(3)}, {i for i in 'ab'}",
    "x = 3.5\nreturn f'{x!r:>{9}} {x=}' + '%d' % 3 + '{} {a:>{w}}'.format(1, a=2, w=3)",
    "ROW = '{0[0]}:{name}'\n--\nreturn ROW.format([1], name='x')",
    "a = [3, 1]\na.append(2)\na.sort(key=lambda v: -v)\na[1:] = [0]\ndel a[0]\nb, *c = a\nreturn c",
    "d = {}\nd.setdefault(1, set()).add(2)\nd[2] = d.get(3, 0) + 1\nreturn sorted(d.keys())",
    "try:\n 1 / 0\nexcept (KeyError, ZeroDivisionError) as e:\n"
    " return type(e).__name__, e.args, str(e)\nfinally:\n x = 1",
    "class Bad(ValueError):\n 'Doc.'\n--\ntry:\n raise Bad(1) from None\nexcept Bad:\n return 1",
    "try:\n raise ExceptionGroup('g', [OSError()])\nexcept* OSError as g:\n x = g.exceptions",
    "try:\n await asyncio.sleep(0)\nexcept asyncio.CancelledError:\n raise",
    "x = 1\nassert +x > -x, 'no'\nwhile (n := 0):\n pass",
    "match [1, {'a': 2}]:\n case [int(x), {'a': y}] if x: return y\n case complex(real=0): pass",
    "from asyncio import sleep\n--\nawait sleep(0.001)\nreturn await sleep(0, [1])",
    "T = (1, ('a', b'b', frozenset({2.0, None})), range(3), slice(1), object())\n--\nreturn T[0]",
    "class Config:\n N = 3\n @staticmethod\n def f(): return 1\n--\nreturn Config.N + Config.f()",
    "m = types.ModuleType('m'); m.N = 3\n--\nreturn m.N",
    "WORD = re.compile(r'\\w+', re.I)\n--\nreturn [m.group() for m in WORD.finditer('a b')]",
    "find = re.compile('a').findall\n--\nreturn find('aa')",
    "return re.sub('a', lambda m: m[0].upper(), 'abc', flags=re.I | re.M), re.match('b', 'a')",
    "try:\n re.compile('(')\nexcept re.error as e:\n return e.msg",
    "return hashlib.sha256(json.dumps({'a': [1]}, sort_keys=True).encode()).hexdigest()",
    "try:\n json.loads('{')\nexcept json.JSONDecodeError as e:\n return e.pos",
    "h = hashlib.new('md5')\nh.update(b'a')\nreturn h.digest(), hashlib.blake2b().hexdigest()",
    "return hashlib.pbkdf2_hmac('sha1', b'a', b'b', 1), hmac.new(b'k', b'm', 'sha1').digest()",
    "return hmac.compare_digest(b'a', hmac.digest(b'k', b'm', hashlib.sha3_256))",
    "try:\n return zlib.decompress(zlib.compress(b'a', zlib.Z_BEST_SPEED))\n"
    "except zlib.error:\n return zlib.crc32(b'')",
    "return gzip.decompress(gzip.compress(b'a')), bz2.compress(b'a'), lzma.compress(b'', preset=0)",
    "return base64.b64decode(base64.b64encode(b'a')), binascii.hexlify(b'a')",
    "S = struct.Struct('<I')\n--\nreturn S.unpack(struct.pack('<I', 1)), int.from_bytes(b'a')",
    "return list(itertools.chain.from_iterable(itertools.permutations('ab')))",
    "return functools.reduce(operator.mul, [1, 2]), max([(1,)], key=operator.itemgetter(0))",
    "binary = functools.partial(int, base=2)\nkey = operator.itemgetter(0)\n--\n"
    "return binary(key(['1']))",
    "h = []\nheapq.heappush(h, 1)\nbisect.insort(h, 2)\nreturn heapq.nlargest(1, h)",
    "d = collections.defaultdict(list)\nd[1].append(collections.deque([1]).popleft())\n"
    "return collections.Counter('aab').most_common(1), collections.OrderedDict(d)",
    "return statistics.mean([1, 2]), statistics.stdev([1, 2]), fractions.Fraction(1, 3) + 1",
    "return math.gcd(4, 6), math.pi, cmath.sqrt(-1), colorsys.rgb_to_hsv(0, 0, 1)",
    "return textwrap.fill(string.ascii_letters), html.escape('<'), unicodedata.name('a')",
    "with io.StringIO() as out:\n out.write('a')\n return out.getvalue()",
    "return array.array('i', [1]).tolist(), bytes(memoryview(bytearray(2))[1:])",
    "return list(map(str.upper, 'ab')), isinstance(1, int | str), dict.fromkeys('a')",
    "rng = random.Random(1)\nreturn rng.random(), rng.randint(1, 6)",
    "time.sleep(0)",
]

REFUSED = [
    ("counter = 0\n--\nglobal counter\ncounter += 1", "writes the global `counter`"),
    ("global shared\ndel shared", "deletes the global `shared`"),
    ("shared.append(1)", "`shared`, which is a mutable list"),
    ("return len(shared)", "`shared`"),
    ("return [shared for _ in 'a']", "`shared`"),
    ("return lambda: (shared for _ in 'a')", "`shared`"),
    ("def f(): g()\ndef g(): shared.clear()\n--\nf()", "in g(), uses the global `shared`"),
    ("T = (1, (shared,))\n--\nreturn T", "`T`, which holds a mutable list"),
    ("S = slice(shared)\n--\nreturn S.stop", "holds a mutable list"),
    ("push = shared.append\n--\npush(1)", "`push`, which holds a mutable list"),
    ("ids = itertools.count()\n--\nreturn next(ids)", "mutable count"),
    ("g = (i for i in 'ab')\n--\nreturn next(g)", "generator"),
    ("h = hashlib.md5()\n--\nh.update(b'')", "mutable HASH"),
    ("b = memoryview(bytearray(1))\n--\nb[0] = 1", "memoryview"),
    ("P = types.MappingProxyType({})\n--\nreturn P.get(1)", "mappingproxy"),
    ("return missing", "`missing`, which has no plain value"),
    # Closures, defaults and attributes.
    (
        "def make():\n n = 0\n def f():\n  nonlocal n\n  n += 1\n return f\nf = make()\n--\nf()",
        "`n`",
    ),
    (
        "def make(n):\n def f():\n  def g():\n   nonlocal n\n   del n\n  g()\n return f\n"
        "f = make(1)\n--\nf()",
        "writes the outer variable `n`",
    ),
    ("f = (lambda c: lambda: c)([])\n--\nf()", "the outer variable `c`"),
    ("def f(memo={}): return memo\n--\nf()", "default for `memo`"),
    ("def f(*, memo={}): return memo\n--\nf()", "default for `memo`"),
    ("def f(): pass\n--\nf.calls = 1", "sets the attribute `calls`"),
    ("def f(): pass\nf.items = []\n--\ng = f\ng.items.append(1)", "function attribute `items`"),
    ("class C: items = []\n--\nC.items.append(1)", "`C.items`"),
    ("class C: pass\n--\nreturn C()", "the class C"),
    ("class C:\n @classmethod\n def f(cls): pass\n--\nC.f()", "classmethod"),
    ("class M(type):\n N = property(print)\nclass C(metaclass=M): N = 1\n--\nC.N", "class C"),
    ("m = types.ModuleType('m'); m.__getattr__ = print\n--\nm.x", "`m.x`"),
    ("m = math\nreturn m", "a module"),
    ("c = 1\nx = (None if c else os).name\nwhile c: pass", "a module"),
    ("return math.__dict__", "`math.__dict__`"),
    ("return os.environ.get('A')", "`os.environ`"),
    ("import math", "imports `math`"),
    ("class C: pass", "defines a class"),
    ("def f(): return 1\nf.__code__ = f.__code__.replace(co_consts=([], []))\n--\nf()", "constant"),
    # Subclasses of immutable types.
    ("class I(int): pass\nN = I()\n--\nreturn N + 1", "type I"),
    ("class S(str): pass\nP = re.compile(S('a'))\n--\nreturn P.pattern", "type S"),
    ("class T(tuple): pass\nV = (T(),)\n--\nreturn V", "type T"),
    ("class E(enum.IntEnum): A = 1\nA = E.A\n--\nreturn A", "type E"),
    (
        "class M(type):\n __hash__ = lambda c: hash(int)\n __eq__ = lambda c, o: True\n"
        "class C(metaclass=M): pass\nV = (C(),)\n--\nreturn V",
        "type C",
    ),
    ("class deque: __module__ = 'collections'\n--\ndeque()", "the class deque"),
    ("class E(Exception):\n def __del__(s): pass\n--\nraise E", "defines `__del__`"),
    ("class B:\n args = shared\nclass E(B, Exception): pass\n--\nraise E", "defines `args`"),
    ("ERROR = ValueError()\n--\nraise ERROR", "type ValueError"),
    # Callbacks.
    ("return list(map(print, 'a'))", "print"),
    ("return sorted('a', key=shared.append)", "`shared`"),
    ("def hook(o): shared.append(o)\n--\njson.loads('{}', object_hook=hook)", "`shared`"),
    ("f = functools.partial(max, key=shared.append)\n--\nf('a')", "mutable list"),
    ("@functools.cache\ndef f(): pass\n--\nf()", "_lru_cache_wrapper"),
    ("@functools.wraps(json.dumps)\ndef f(): shared.clear()\n--\nf()", "`shared`"),
    # Introspection.
    *[
        (f"return {name}", f"{name}, and that is not known to be pure")
        for name in "globals locals vars getattr setattr eval exec type id open dir super".split()  # noqa: SIM905
    ],
    ("return __import__('os')", "__import__"),
    ("return (lambda: 0).__globals__", "`__globals__`"),
    ("return ().__class__", "`__class__`"),
    ("return int.mro()", "`mro`"),
    ("return (i for i in '').gi_frame", "`gi_frame`"),
    ("try: 1 / 0\nexcept Exception as e: return e.__traceback__", "`__traceback__`"),
    ("return sys._getframe()", "sys._getframe"),
    ("return '{0.__globals__}'.format(lambda: 0)", "template"),
    ("return '{0:{1.__globals__}}'.format(1, lambda: 0)", "template"),
    ("T = '{0.__globals__}'\n--\nreturn T.format(lambda: 0)", "template"),
    ("t = '{0.real}'\nreturn (t if t else '{}').format(1)", "template"),
    ("t = '{0.real}'\nreturn (t or '{}').format(1)", "template"),
    ("return str.format('{0.real}', 1)", "template"),
    ("return operator.attrgetter('real')", "attrgetter"),
    ("return operator.methodcaller('real')", "methodcaller"),
    ("match lambda: 0:\n case object(__globals__=g): return g", "`__globals__`"),
    ("type = print\n--\nx = 1\nreturn type(x).__name__", "not the builtin"),
    # Hidden state.
    ("return random.random()", "`random.random`"),
    ("return random.randint(1, 2)", "`random.randint`"),
    ("return threading.get_ident()", "get_ident"),
    ("return time.monotonic()", "time.monotonic"),
    ("print(1)", "print"),
    ("sys.stdout.write('')", "`sys.stdout`"),
    ("logging.info('')", "logging.info"),
    ("re.compile('a', re.DEBUG)", "`re.DEBUG`"),
    ("return decimal.Decimal(1) / 3", "Decimal"),
    ("import contextvars\nV = contextvars.ContextVar('v')\n--\nV.get()", "ContextVar"),
    ("raise SystemExit", "SystemExit"),
    ("class Stop(KeyboardInterrupt): pass\n--\nraise Stop", "Stop"),
    # The loop.
    ("return asyncio.current_task()", "current_task"),
    ("await asyncio.gather()", "gather"),
    ("return asyncio.sleep(1).send(None)", "`send`"),
    ("async def g(): yield\n--\ng()", "async generator"),
    ("@types.coroutine\ndef g(): yield\n--\nawait g()", "generator-based"),
]


@pytest.mark.parametrize(("setup", "body"), list(cases(ACCEPTED)))
def test_accepted(setup, body):
    coro = load(body, setup)["task"]()
    verdict = explain(coro)
    asyncio.run(coro)  # It was not consumed, and the table holds real programs.
    assert verdict.isolated, verdict.reason


@pytest.mark.parametrize(("setup", "body", "cause"), list(cases(REFUSED)))
def test_refused(setup, body, cause):
    verdict = judge(load(body, setup)["task"]())
    assert not verdict.isolated
    assert cause in verdict.reason


def test_reason_gives_the_line_the_cause_and_the_remedy():
    verdict = judge(load("global counter\ncounter = 1")["task"]())
    assert str(verdict) == (
        "stays home: line 9 of app.py, in task(), writes the global `counter`; "
        "return the value instead, and let the caller store it"
    )


@pytest.mark.parametrize("body", ["return a, b, rest, named", "return lambda: (a, b, rest, named)"])
def test_arguments_must_be_deeply_immutable(body):
    task = load(body, parameters="a, *rest, b=1, **named")["task"]
    assert judge(task((1, frozenset("a")), b"x", len, b=None, c=2.0)).isolated
    assert "argument `a`, which is a mutable list" in judge(task([])).reason
    assert "argument `b`, which holds a mutable dict" in judge(task(1, b=({},))).reason
    assert "argument `rest`" in judge(task(1, set())).reason
    assert "argument `named`" in judge(task(1, c=bytearray())).reason
    assert "print" in judge(task(print)).reason


def test_deep_nesting_is_refused_rather_than_raised():
    value = ()
    for _ in range(5000):
        value = (value,)
    assert "too deeply" in judge(load("pass", parameters="a")["task"](value)).reason


def test_the_proof_runs_none_of_the_programs_code():
    app = load(
        "return V",
        "class M(type):\n def __getattribute__(c, n): shared.append(n)\n"
        " def __hash__(c): shared.append('hash')\n"
        "class C(metaclass=M):\n def __getattribute__(s, n): shared.append(n)\n",
    )
    for value in (app["C"], app["C"](), (app["C"](),)):
        app["V"] = value
        app["shared"].clear()
        assert not judge(app["task"]()).isolated
        assert app["shared"] == []


PATCHES = {
    "global": lambda app, patch: patch.setitem(app, "N", []),
    "shadowed builtin": lambda app, patch: patch.setitem(app, "abs", print),
    "builtin": lambda app, patch: patch.setattr(builtins, "oct", print),
    "module attribute": lambda app, patch: patch.setattr(json, "dumps", print),
    "code": lambda app, patch: patch.setattr(app["f"], "__code__", app["g"].__code__),
    "default": lambda app, patch: patch.setattr(app["f"], "__defaults__", ([],)),
    "cell": lambda app, patch: patch.setattr(app["h"].__closure__[0], "cell_contents", []),
    "class": lambda app, patch: patch.setattr(app["E"], "__init__", print, raising=False),
    "library method": lambda app, patch: patch.setattr(json.JSONEncoder, "default", app["g"]),
    "library global": lambda app, patch: patch.setattr(json.encoder, "c_make_encoder", app["g"]),
    "library instance": lambda app, patch: patch.setitem(
        vars(json._default_encoder), "default", app["g"]
    ),
    "library default": lambda app, patch: patch.setitem(
        json.dumps.__kwdefaults__, "default", app["g"]
    ),
    "inside sleep": lambda app, patch: patch.setattr(asyncio.events, "get_running_loop", app["g"]),
}


@pytest.mark.parametrize("name", PATCHES)
def test_a_patch_since_the_last_verdict_is_noticed(name, monkeypatch):
    app = load(
        "await asyncio.sleep(0)\nreturn N, abs, oct, json.dumps, f, h, E",
        "N = 1\ndef f(x=1): pass\ndef g(x=1): shared.clear()\nh = (lambda c: lambda: c)(1)\n"
        "class E(Exception): pass",
    )
    assert judge(app["task"]()).isolated
    with monkeypatch.context() as patch:
        PATCHES[name](app, patch)
        verdict = judge(app["task"]())
    assert not verdict.isolated
    assert judge(app["task"]()).isolated


@pytest.mark.parametrize("hook", ["register(lambda name: None)", "register_error('x', print)"])
def test_custom_codecs_keep_transcoding_at_home(hook):
    program = f"""
import codecs
from wsloop._isolation.verdict import explain
async def encodes(): return 'a'.encode('x')
async def converts(): return str(b'a', 'x')
async def adds(): return 1 + 1
def show():
    for coro in encodes(), converts(), adds():
        print(int(explain(coro).isolated), end='')
        coro.close()
show(); codecs.{hook}; show()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "111001"


def test_an_unknown_python_or_opcode_is_refused(monkeypatch):
    monkeypatch.setattr(allowed, "OPCODES", allowed.OPCODES - {"BUILD_LIST"})
    assert "instruction BUILD_LIST" in judge(load("return []")["task"]()).reason
    monkeypatch.setattr(allowed, "KNOWN_PYTHON", False)
    assert "does not know" in judge(load("pass")["task"]()).reason


def suspended(app):
    coro = app["task"]()
    coro.send(None)
    return coro


OWNED = [
    "a = [[1], {2: {3}}]\nb = a\na.append(a)\nawait asyncio.sleep(0)",
    "out = []\nfor i, c in enumerate(zip('ab', [1, 2])):\n out.append(await asyncio.sleep(0, i))",
    "n = 0\ndef bump():\n nonlocal n\n n += 1\nawait asyncio.sleep(0)\nbump()",
    "k = [1]\ng = (i + k[0] for i in range(3))\nnext(g)\nawait asyncio.sleep(0)",
    "async def inner(a):\n await asyncio.sleep(0)\n--\nmine = []\nawait inner(mine)",
    "h, c, r = hashlib.md5(), collections.Counter('a'), random.Random(1)\nawait asyncio.sleep(0)",
    "try: 1 / 0\nexcept Exception: pass\nm = re.match('a', 'a')\nawait asyncio.sleep(0)",
]


@pytest.mark.parametrize(("setup", "body"), list(cases(OWNED)))
def test_a_suspended_task_may_keep_what_it_owns(setup, body):
    verdict = judge(suspended(load(body, setup)))
    assert verdict.isolated, verdict.reason


LEAKED = [
    "mine = []\nleak(mine)\nawait asyncio.sleep(0)",
    "mine = ([],)\nleak(mine)\nawait asyncio.sleep(0)",
    "mine = {1: [[]]}\nleak(mine[1][0])\nawait asyncio.sleep(0)",
    "mine = []\nleak(mine.append)\nawait asyncio.sleep(0)",
    "mine = []\nleak(mine)\nmax(mine, await asyncio.sleep(0))",
    "n = 0\nleak(lambda: n)\nawait asyncio.sleep(0)\nn = 1",
    "n = 0\ndef f():\n nonlocal n\n n += 1\nleak(f)\nawait asyncio.sleep(0)\nf()",
    "await asyncio.sleep(0, leak([]))",
    "it = iter(leak([1]))\nawait asyncio.sleep(0)",
    "async def inner():\n await asyncio.sleep(0)\n--\nawait leak(inner())",
    "def gen(a):\n max(a, (yield))\n--\ng = gen(leak([]))\nnext(g)\nawait asyncio.sleep(0)",
]


@pytest.mark.parametrize(("setup", "body"), list(cases(LEAKED)))
def test_what_leaked_in_an_earlier_step_is_noticed(setup, body):
    app = load(body, f"def leak(x):\n shared.append(x)\n return x\n{setup}")
    coro = suspended(app)
    app["leak"] = len  # The code and its globals now look innocent.
    assert judge(app["task"]()).isolated
    assert not judge(coro).isolated


def test_a_weak_reference_counts_as_a_leak():
    app = load("mine = set()\nleak(mine)\nawait asyncio.sleep(0)")
    app["leak"] = lambda value: app["shared"].append(weakref.ref(value, print))
    coro = suspended(app)
    app["leak"] = len
    assert "weak reference" in explain(coro).reason
    app["shared"].clear()
    assert judge(coro).isolated


def test_explain_rejects_what_is_not_a_live_coroutine():
    task = load("pass")["task"]
    with pytest.raises(TypeError, match=r"explain\(work\(...\)\), not explain\(work\)"):
        explain(task)
    coro = task()
    asyncio.run(coro)
    assert "has finished" in explain(coro).reason
