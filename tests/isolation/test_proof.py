"""Programs that the proof must accept, and programs that it must refuse for the right reason."""

# A program reads best in one piece.
# ruff: noqa: E501

import asyncio
import builtins
import contextlib
import contextvars
import io
import json
import locale
import subprocess
import sys
import textwrap
import weakref

import pytest

from wsloop._isolation import allowed, bytecode, models
from wsloop._isolation.analysis import Analysis
from wsloop._isolation.proof import prove
from wsloop._isolation.refusal import Refusal
from wsloop._isolation.verdict import explain

PRELUDE = """\
import array, asyncio, base64, binascii, bisect, bz2, cmath, collections, colorsys, decimal, enum
import fractions, functools, gzip, hashlib, heapq, hmac, html, io, itertools, json, logging, lzma
import math, operator, os, random, re, statistics, string, struct, sys, textwrap, threading, time
import abc, contextvars, copy, csv, dataclasses, datetime, pathlib, types, typing, unicodedata, zlib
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
    # Reading what is shared.
    "T = {'a': [1, {2}], 'b': bytearray(2)}\n--\nreturn T['a'][0], 2 in T['a'][1], T.get('b')[0]",
    "T = [[2, 1]]\n--\nrows = [row[:] for row in T]\nrows[0].sort()\nreturn sorted(T), len(shared)",
    "T = [3, 1]\ndef f(data):\n data = list(data)\n data.sort()\n--\nf(T)",
    "T = [[1]]\n--\nfor i, row in enumerate(T):\n i += len(row)",
    "T = collections.defaultdict(list)\n--\nreturn T.get(1), 1 in T, list(T.items())",
    "T = {'a': [[1]]}\n--\nmine = copy.deepcopy(T)\nmine['a'][0].append(2)",
    "C = types.SimpleNamespace(n=[1])\n--\nreturn C.n[0], types.SimpleNamespace(a=[]).a.append(1)",
    "V = contextvars.ContextVar('v', default=1)\n--\nreturn V.get()",
    "import math\nfrom os import path\nreturn math.pi, path.join('a', 'b')",
    # Classes.
    "class P:\n __slots__ = 'x',\n def __init__(s, x): s.x = x\n"
    " def __add__(s, o): return P(s.x + o.x)\n def __lt__(s, o): return s.x < o.x\n"
    " @property\n def y(s): return s.x\n @y.setter\n def y(s, v): s.x = v\n"
    " @classmethod\n def one(c): return c(1)\nO = P(0)\n--\n"
    "p = O + P.one()\np.y += 1\nreturn sum([p], O).y, max(p, O).x",
    "class A:\n def __init__(s): s.a = []\nclass B(A):\n def __init__(s):\n"
    "  super().__init__()\n  s.a.append(1)\n--\nreturn B().a",
    "@dataclasses.dataclass(order=True)\nclass D:\n x: int\n"
    " y: list = dataclasses.field(default_factory=list)\nO = D(1)\n--\n"
    "d = D(2)\nd.y.append(O)\nreturn repr(d), d > O, dataclasses.asdict(O), copy.copy(O)",
    "@dataclasses.dataclass(frozen=True, slots=True)\nclass D:\n x: int\nO = D(1)\n--\n"
    "match dataclasses.replace(O, x=2):\n case D(x): return {D(x), O}",
    "class N(typing.NamedTuple):\n x: int\nO = N(1)\n--\nreturn N(2).x, O._replace(x=3), O._asdict()",
    "class E(enum.Enum):\n A = 1\n--\nreturn E.A.value, E(1).name, E['A'], {e: 1 for e in E}, str(E.A)",
    "class E(enum.IntEnum):\n A = 1\n--\nreturn E.A + 1, json.dumps([E.A]), f'{E.A}'",
    "class Bad(Exception):\n def __init__(s, n):\n  super().__init__(f'{n}')\n  s.n = n\n--\n"
    "try:\n raise Bad(1)\nexcept Bad as e:\n return e.n",
    "class S(abc.ABC):\n @abc.abstractmethod\n def f(s): pass\nclass T(S):\n def f(s): return 1\n--\n"
    "return T().f(), isinstance(T(), S), isinstance({}, collections.abc.Mapping)",
    "class C:\n def __enter__(s): return s\n def __exit__(s, *e): s.e = e\n"
    " def __iter__(s): yield 1\n @functools.cached_property\n def n(s): return 1\n--\n"
    "with C() as c:\n return list(c), c.n, getattr(c, 'm', 0)",
    "@functools.lru_cache(maxsize=None)\ndef f(n): return n and f(n - 1)\nreturn f(3)",
    "return sorted([1j], key=operator.attrgetter('real')), min([1], key=functools.cmp_to_key(max))",
    # More of the standard library, and effects.
    "out = io.StringIO()\nrows = list(csv.DictReader(io.StringIO('a\\n1')))\n"
    "csv.DictWriter(out, ['a']).writerows(rows)",
    "T = datetime.datetime.strptime('1', '%H')\n--\n"
    "return (T + datetime.timedelta(1)).isoformat(), datetime.datetime.strptime('2', '%H').day",
    "with decimal.localcontext() as c:\n c.prec = 5\n return decimal.Decimal(1) / 3",
    "import html.parser\nclass P(html.parser.HTMLParser):\n"
    " def handle_data(s, d): s.d = d\n--\np = P()\np.feed('<a>b</a>')\np.close()",
    "P = pathlib.Path('a')\n--\nreturn (P / 'b.c').with_suffix('.d').parts, pathlib.PurePath('x').name",
    "import difflib\n--\nreturn difflib.SequenceMatcher(None, 'ab', 'b').ratio()",
    "r = random.Random(1)\na = r.sample(range(9), 3)\nr.shuffle(a)\nreturn r.choices(a), r.gauss(0, 1)",
    "return time.perf_counter() - time.time(), datetime.datetime.now()",
    "out = sys.__stdout__\n--\nprint(end='', file=out, flush=True)\nout.write('')",
    "log = logging.getLogger('quiet')\nlog.propagate = False\n--\nlog.debug('%s', shared)",
    "S = asyncio.Semaphore()\n--\nasync with S, asyncio.timeout(9):\n return sum(range(9))",
    "Q = asyncio.Queue()\nQ.put_nowait(1)\n--\nn = sum(range(await Q.get()))\nQ.task_done()",
    "await asyncio.sleep(0)\nshared.append(open)",
]

SHARED = "changes the global `shared` (a list)"
HOOK = "class C:\n def __{}__(s, *a): shared.append(1)\nO = C()\n--\n{}"

REFUSED = [
    ("counter = 0\n--\nglobal counter\ncounter += 1", "writes the global `counter`"),
    ("global shared\ndel shared", "deletes the global `shared`"),
    ("shared.append(1)", SHARED),
    ("for n in range(9):\n shared.append(sum(range(n)))", SHARED),
    ("def f(): g()\ndef g(): shared.clear()\n--\nf()", "in g(), " + SHARED),
    # Aliases.
    *[
        (f"{alias}.append(1)", SHARED)
        for alias in [
            "(shared, 1)[0]",
            "[x for x in [shared]][:][0]",
            "{1: shared}.get(1)",
            "{}.get(1, shared)",
            "{}.setdefault(1, shared)",
            "dict(a=shared).popitem()[1]",
            "dict.fromkeys('a', shared)['a']",
            "({} | {1: shared}).copy()[1]",
            "([] + [shared] * 2).pop()",
            "next(iter(()), shared)",
            "next(zip([shared]))[0]",
            "max([], default=shared)",
            "sum([], shared)",
            "functools.reduce(max, [], shared)",
            "functools.partial(max, shared)([])",
            "(lambda *a, **k: k['x'])(x=shared)",
            "(lambda x=shared: x)()",
            "next(itertools.repeat(shared))",
            "next(itertools.zip_longest('a', '', fillvalue=shared))[1]",
            "re.match('(a)?', '').groups(shared)[0]",
            "json.loads('{}', object_hook=lambda o: shared)",
            "slice(shared).stop",
            "ValueError(shared).args[0]",
            "copy.copy([shared])[0]",
            "operator.itemgetter(0)([shared])",
            "collections.defaultdict(lambda: shared)[0]",
            "collections.deque([shared]).popleft()",
        ]
    ],
    ("a = shared\na += [1]", SHARED),
    ("a = []\nfor _ in 'ab':\n a.append(1)\n a = shared", SHARED),
    ("a = []\ntry:\n a = shared\n 1 / 0\n a = []\nfinally:\n a.append(1)", SHARED),
    ("def g():\n (yield).append(1)\n--\nx = g()\nnext(x)\nx.send(shared)", SHARED),
    (
        "def g():\n return shared\n yield\n--\ntry: next(g())\nexcept Exception as e: e.value.pop()",
        SHARED,
    ),
    ("T = (1, (shared,))\n--\nT[1][0].clear()", "a list in the global `T`"),
    ("push = shared.append\n--\npush(1)", "a list in the global `push`"),
    ("heapq.heappush(shared, 1)", SHARED),
    ("bisect.insort(shared, 1)", SHARED),
    ("random.Random().shuffle(shared)", SHARED),
    ("list.append(shared, 1)", SHARED),
    ("B = bytearray(4)\n--\nmemoryview(B)[1:][0] = 1", "`B`"),
    ("B = bytearray(4)\n--\nstruct.pack_into('b', B, 0, 1)", "`B`"),
    ("class C: pass\nO = C()\nD = vars(O)\n--\nreturn O.x, D['x']", "`__dict__`"),
    ("G = globals()\n--\nreturn G.get('a')", "`__dict__`"),
    ("class C: pass\nO = C()\n--\ntry: {}[O]\nexcept KeyError as e: e.args[0].x = 1", "`x`"),
    # Reads that write.
    ("D = collections.defaultdict(int)\n--\nreturn D[1]", "reading a defaultdict"),
    ("D = collections.defaultdict(int)\n--\nreturn '%(a)s' % D", "reading a defaultdict"),
    ("D = collections.defaultdict(int)\n--\nreturn 'a'.translate(D)", "reading a defaultdict"),
    ("class D(dict):\n def __missing__(s, k): s[k] = 1\nO = D()\n--\nO[1]", "`O`"),
    ("I = iter([1])\n--\nreturn 1 in I", "`I`"),
    ("I = iter([1])\n--\na, = I", "`I`"),
    ("ids = itertools.count()\n--\nreturn next(ids)", "`ids`"),
    ("g = (i for i in 'ab')\n--\nreturn ''.join(g)", "generator"),
    ("F = io.StringIO('a')\n--\nreturn list(F)", "`F`"),
    ("h = hashlib.md5()\n--\nh.update(b'')", "`h`"),
    ("@functools.cache\ndef f(): pass\n--\nf()", "make the cache inside the task"),
    ("class C:\n @functools.cached_property\n def n(s): pass\nO = C()\n--\nO.n", "`n`"),
    ("b = memoryview(bytearray(1))\n--\nb[0] = 1", "memoryview"),
    ("P = types.MappingProxyType({})\n--\nreturn P.get(1)", "mappingproxy"),
    # Hidden calls.
    *[
        (HOOK.format(*pair), SHARED)
        for pair in [
            ("eq", "[[O]] == [[1]]"),
            ("eq", "1 in [O]"),
            ("eq", "[O].count(1)"),
            ("hash", "{(O,)}"),
            ("hash", "{}.get(O)"),
            ("lt", "sorted([1, 2], key=lambda _: O)"),
            ("bool", "1 if O else 2"),
            ("len", "any([O])"),
            ("index", "'a' * O"),
            ("index", "[1][O:]"),
            ("float", "math.sqrt(O)"),
            ("radd", "sum([O])"),
            ("repr", "f'{ {1: [O]} }'"),
            ("repr", "str(KeyError(O))"),
            ("str", "'%s' % O"),
            ("iter", "[*O]"),
            ("getitem", "dict(O)"),
            ("contains", "1 in O"),
            ("call", "re.sub('a', lambda m: O(), 'a')"),
            ("getattr", "O.x"),
            ("setattr", "C().x = 1"),
            ("get", "O.__get__()"),
            ("enter", "with O: pass"),
        ]
    ],
    (
        "class K:\n __hash__ = lambda s: 1\n __eq__ = lambda s, o: shared.pop()\nD = {K(): 1}\n--\nD[1]",
        SHARED,
    ),
    ("class C:\n x = property(lambda s: shared.pop())\n--\nC().x", SHARED),
    ("class D:\n def __set__(*a): shared.pop()\nclass C: x = D()\n--\nC().x = 1", SHARED),
    (
        "class M(type):\n N = property(lambda c: shared.pop())\nclass C(metaclass=M): N = 1\n--\nC.N",
        SHARED,
    ),
    ("class M(type):\n def __call__(c): shared.pop()\nclass C(metaclass=M): pass\n--\nC()", SHARED),
    (
        "class E(enum.Enum):\n A = 1\n _missing_ = classmethod(lambda c, v: shared.pop())\n--\nE(2)",
        SHARED,
    ),
    ("class D(dict):\n def items(s): shared.pop()\n--\njson.dumps([D(a=1)])", SHARED),
    ("class S(str):\n def split(s): shared.pop()\n--\nstring.capwords(S())", "any of its methods"),
    (
        "class A(abc.ABC):\n __subclasshook__ = classmethod(lambda *a: 1)\n--\nisinstance(1, A)",
        "hook",
    ),
    ("class C:\n def __getattribute__(s, n): pass\n--\nC().x", "__getattribute__"),
    ("class E(Exception):\n def __del__(s): pass\n--\nraise E", "`__del__`"),
    ("class C:\n def __deepcopy__(s, m): pass\n--\ncopy.deepcopy([C()])", "has a say"),
    ("class Z(datetime.tzinfo): pass\nT = datetime.time(tzinfo=Z())\n--\nstr(T)", "`T`"),
    (
        "class K:\n def __hash__(s): return len(shared) and shared.pop()\n"
        "D = collections.OrderedDict({K(): 1})\n--\nlist(D)",
        SHARED,
    ),
    ("class I(int):\n def __new__(c, v): shared.pop()\n--\nI.from_bytes(b'')", "from_bytes"),
    ("class I(int): pass\nf = I.from_bytes\n--\nf(b'')", "from_bytes"),
    ("class T(tuple):\n def __del__(s): pass\n--\nT()", "`__del__`"),
    ("E = ValueError(shared)\n--\nE.args[0].append(1)", "other code can reach"),
    ("return sorted('a', key=shared.append)", SHARED),
    ("f = functools.partial(max, key=shared.append)\n--\nf('a')", "a list in the global `f`"),
    ("@functools.wraps(json.dumps)\ndef f(): shared.clear()\n--\nf()", SHARED),
    (
        "class deque:\n __module__ = 'collections'\n __init__ = lambda s: shared.pop()\n--\ndeque()",
        SHARED,
    ),
    # Closures, defaults, classes and modules.
    (
        "def make():\n n = 0\n def f():\n  nonlocal n\n  n += 1\n return f\nf = make()\n--\nf()",
        "writes the outer variable `n`",
    ),
    ("def f(memo={}): memo[1] = 1\n--\nf()", "a dict that f() keeps"),
    ("def f(*, memo={}): memo[1] = 1\n--\nf()", "a dict that f() keeps"),
    ("def f(): pass\n--\nf.calls = 1", "sets the attribute `calls`"),
    ("class C: items = []\n--\nC().items.append(1)", "a list in the class C"),
    ("class C: n = 0\n--\nC.n += 1", "sets the attribute `n` of `C`"),
    ("math.pi = 3", "sets the attribute `pi`"),
    ("m = types.ModuleType('m'); m.__getattr__ = print\n--\nm.x", "`m.x`"),
    ("import this", "imports `this`"),
    ("class C: pass", "defines a class"),
    ("type('C', (), {})", "defines a class"),
    (
        "def f(): return 'a'\nf.__code__ = f.__code__.replace(co_consts=([], []))\n--\nf()",
        "constant",
    ),
    ("ERROR = ValueError()\n--\nraise ERROR", "raise a new exception"),
    # Introspection.
    *[
        (f"{name}('')", f"{name}`, and that is not known to be pure")
        for name in "globals locals vars eval exec open dir input __import__".split()  # noqa: SIM905
    ],
    ("getattr(shared, str(shared))()", "not a constant"),
    ("return math.__dict__", "`__dict__`"),
    ("return (lambda: 0).__globals__", "`__globals__`"),
    ("return None.__class__.__base__", "`__base__`"),
    ("return int.mro()", "mro`"),
    ("return (i for i in '').gi_frame", "`gi_frame`"),
    ("try: 1 / 0\nexcept Exception as e: return e.__traceback__.tb_frame", "traceback"),
    ("try: shared.x\nexcept Exception as e: return e.obj", "`obj`"),
    ("return sys._getframe()", "sys._getframe"),
    ("class C: pass\n--\nreturn '{0.x}'.format(C())", "any of its methods"),
    ("return operator.methodcaller('pop')(shared)", "methodcaller"),
    ("match lambda: 0:\n case object(__globals__=g): return g", "`__globals__`"),
    # Hidden state.
    ("return random.random()", "a Random in the global `random`"),
    ("return random.randint(1, 2)", "a Random in the global"),
    ("return threading.get_ident()", "get_ident"),
    ("return time.thread_time()", "time.thread_time"),
    ("return pathlib.Path('a').exists()", "`exists`"),
    ("re.compile('a', re.DEBUG)", "`DEBUG`"),
    ("return decimal.getcontext().flags", "`flags`"),
    ("V = contextvars.ContextVar('v')\n--\nV.set(1)", "ContextVar.set"),
    ("import warnings\n--\nwarnings.warn('a')", "remembers"),
    ("log = logging.Logger('a')\nlog.addFilter(len)\n--\nlog.info('')", "filter"),
    ("log = logging.Logger('a')\nlog.addHandler(logging.Handler())\n--\nlog.info('')", "Handler"),
    # The loop.
    ("return asyncio.current_task()", "current_task"),
    ("await asyncio.gather()", "gather"),
    ("return asyncio.sleep(1).send(None)", "coroutine"),
    ("Q = asyncio.Queue()\n--\nwhile True:\n sum(await Q.get())", "one task does it all"),
    ("E = asyncio.Event()\n--\nawait E.wait()\nsum(range(9))", "before its work is done"),
    ("async def g(): yield\n--\ng()", "async generator"),
    ("@types.coroutine\ndef g(): yield\n--\nawait g()", "generator-based"),
]


@pytest.mark.parametrize(("setup", "body"), list(cases(ACCEPTED)))
def test_accepted(setup, body, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.StringIO())
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    coro = load(body, setup)["task"]()
    verdict = explain(coro)
    asyncio.run(coro)  # It was not consumed, and the table holds real programs.
    assert verdict.isolated, verdict.reason


@pytest.mark.parametrize(("setup", "body", "cause"), list(cases(REFUSED)))
def test_refused(setup, body, cause):
    verdict = judge(load(body, setup)["task"]())
    assert not verdict.isolated or f"waits for its turn before it {cause}" in verdict.reason
    assert cause in verdict.reason


def test_reason_gives_the_line_the_cause_and_the_remedy():
    verdict = judge(load("global counter\ncounter = 1")["task"]())
    assert str(verdict) == (
        "stays home: line 9 of app.py, in task(), writes the global `counter`; "
        "return the value instead, and let the caller store it"
    )


def test_a_shared_write_after_the_work_waits_for_its_turn():
    verdict = judge(load("shared.append(sum(range(9)))")["task"]())
    assert verdict.isolated == (sys.version_info >= (3, 12))
    assert SHARED in verdict.reason


def test_deep_and_cyclic_data_is_followed_to_its_end():
    app = load("return a == a", HOOK.format("eq", "").rpartition("--")[0], "a")
    value = inner = []
    for _ in range(5000):
        value = [(value,)]
    inner.append(value)
    assert judge(app["task"](value)).isolated
    inner.append(app["O"])
    assert SHARED in judge(app["task"](value)).reason


def test_the_proof_runs_none_of_the_programs_code():
    app = load(
        "return [each.x for each in V]",
        "class M(type):\n def __getattribute__(c, n): shared.append(n)\n"
        " def __hash__(c): shared.append('hash')\n"
        "class C(metaclass=M):\n def __getattribute__(s, n): shared.append(n)\n",
    )
    for value in ((app["C"],), app["C"](), (app["C"](),)):
        app["V"] = value
        app["shared"].clear()
        assert not judge(app["task"]()).isolated
        assert app["shared"] == []


PATCHES = {
    "global": lambda app, patch: patch.setitem(app, "N", app["shared"]),
    "shadowed builtin": lambda app, patch: patch.setitem(app, "abs", input),
    "builtin": lambda app, patch: patch.setattr(builtins, "oct", input),
    "module attribute": lambda app, patch: patch.setattr(json, "dumps", input),
    "code": lambda app, patch: patch.setattr(app["f"], "__code__", app["g"].__code__),
    "default": lambda app, patch: patch.setattr(app["f"], "__defaults__", (input,)),
    "cell": lambda app, patch: patch.setattr(app["h"].__closure__[0], "cell_contents", input),
    "class": lambda app, patch: patch.setattr(app["E"], "__init__", app["g"], raising=False),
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
def test_a_patch_since_the_last_proof_is_noticed(name, monkeypatch):
    app = load(
        "a = N\na *= 2\nabs(1), oct(1), json.dumps(1), f(), h(), E()\nawait asyncio.sleep(0)",
        "N = 1\ndef f(x=len): x('')\ndef g(x=1): input()\nh = (lambda c: lambda: c(''))(len)\n"
        "class E(Exception): pass",
    )
    analysis = Analysis()
    with contextlib.closing(app["task"]()) as coro:
        steps = [(coro, contextvars.Context())]
        prove(analysis, steps)
        prove(analysis, steps)
        with monkeypatch.context() as patch, pytest.raises(Refusal):
            PATCHES[name](app, patch)
            prove(analysis, steps)
        prove(Analysis(), steps)


@pytest.mark.parametrize("hook", ["register(lambda name: None)", "register_error('x', print)"])
@pytest.mark.parametrize(("prelude", "expected"), [("", "111001"), ("gc.freeze();", "001001")])
def test_custom_codecs_keep_transcoding_at_home(hook, prelude, expected):
    program = f"""
import codecs, gc
from wsloop._isolation.verdict import explain
async def encodes(): return 'a'.encode('x')
async def converts(): return str(b'a', 'x')
async def adds(): return 'a'.encode('utf-8')
def show():
    for coro in encodes(), converts(), adds():
        print(int(explain(coro).isolated), end='')
        coro.close()
{prelude}show(); codecs.{hook}; show()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == expected


def test_formats_by_the_locale_stay_at_home_once_it_is_set(monkeypatch):
    bodies = ["f'{1:n}'", "f'{1:{shared[0]}}'", "format(1, 'n')", "'{:n}'.format(1)", "f'{1:,d}'"]
    assert all(judge(load(body)["task"]()) for body in bodies)
    monkeypatch.setattr(locale, "setlocale", lambda category: "fr_FR.UTF-8")
    assert [judge(load(body)["task"]()).isolated for body in bodies] == [False] * 4 + [True]


def test_an_unknown_python_or_opcode_is_refused(monkeypatch):
    monkeypatch.delitem(bytecode._BUILT, "BUILD_LIST")
    assert "instruction BUILD_LIST" in judge(load("return []")["task"]()).reason
    monkeypatch.setattr(bytecode, "KNOWN_PYTHON", False)
    assert "does not know" in judge(load("pass")["task"]()).reason


def test_every_entry_of_the_tables_has_a_model():
    named = {*allowed.CALLABLES.values(), *allowed.ATOM_METHODS.values(), *allowed.MODULES.values()}
    assert named <= models.MODELS.keys()


def suspended(app):
    coro = app["task"]()
    coro.send(None)
    return coro


RESUMED = [
    "a = [[1], {2: {3}}]\nb = a\na.append(a)\nawait asyncio.sleep(0)\nb[0].append(a == b)",
    "out = []\nfor i, c in enumerate(zip('ab', [1, 2])):\n out.append(await asyncio.sleep(0, i))",
    "n = 0\ndef bump():\n nonlocal n\n n += 1\nawait asyncio.sleep(0)\nbump()",
    "k = [1]\ng = (i + k[0] for i in range(3))\nnext(g)\nawait asyncio.sleep(0)\nsum(g)",
    "async def inner(a):\n await asyncio.sleep(0)\n a.pop()\n--\nawait inner([1])",
    "c, r = collections.Counter('a'), random.Random(1)\nawait asyncio.sleep(0)\nc[r.random()] += 1",
    "shared.append(os.getpid())\nawait asyncio.sleep(0)\nreturn shared[0]",
]


@pytest.mark.parametrize(("setup", "body"), list(cases(RESUMED)))
def test_a_later_step_is_judged_by_itself(setup, body):
    verdict = judge(suspended(load(body, setup)))
    assert verdict.isolated, verdict.reason


WAIT = "\nawait asyncio.sleep(0)\n"
LEAKED = [
    f"mine = leak([]){WAIT}mine.append(1)",
    f"mine = {{1: [[]]}}\nleak(mine[1][0]){WAIT}mine[1][0].append(1)",
    "leak([]).append(await asyncio.sleep(0))",
    "(await asyncio.sleep(0, leak([]))).append(1)",
    f"it = leak(iter([1])){WAIT}next(it)",
    f"for row in [[], leak([])]:{WAIT.replace('await', ' await')} row.append(1)",
    f"def gen(a):\n a.append((yield))\n--\ng = gen(leak([]))\nnext(g){WAIT}next(g)",
]


@pytest.mark.parametrize(("setup", "body"), list(cases(LEAKED)))
def test_what_leaked_in_an_earlier_step_is_noticed(setup, body):
    app = load(body, f"def leak(x):\n shared.append(x)\n return x\n{setup}\n" + READER)
    with contextlib.closing(suspended(app)) as coro, contextlib.closing(app["reader"]()) as reader:
        app["leak"] = len  # The code and its globals now look innocent.
        prove(Analysis(), [(coro, contextvars.Context())])
        with pytest.raises(Refusal, match="other code can reach"):
            prove(Analysis(), [(each, contextvars.Context()) for each in (coro, reader)])


READER = "async def reader(): return [len(each) for each in shared]"


def test_an_object_that_could_die_noticeably_keeps_the_step_at_home():
    app = load("a.clear()", "class C: pass\nclass D:\n def __del__(s): pass", "a")
    kept = app["D"]()
    assert judge(app["task"]([[kept]])).isolated
    assert "has a finalizer" in judge(app["task"]([[app["D"]()]])).reason
    argument = [app["C"]()]
    reference = weakref.ref(argument[0])
    assert "weak reference" in judge(app["task"](argument)).reason
    assert reference()


def test_explain_rejects_what_is_not_a_live_coroutine():
    task = load("pass")["task"]
    with pytest.raises(TypeError, match=r"explain\(work\(...\)\), not explain\(work\)"):
        explain(task)
    coro = task()
    asyncio.run(coro)
    assert "has finished" in explain(coro).reason
