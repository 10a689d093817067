"""The allow-lists. Whatever is missing here keeps a task at home.

A *place* is where the standard library defines something, as in `builtins.list.append`. Python
code that is not listed is followed like the program's own.

An entry of CALLABLES names the function in `models.py` that says all it can read, write, call
and return. It must also have no hidden state but what is listed under "Process-wide state" in
docs/isolation.md.
"""

from __future__ import annotations

from types import FunctionType, MethodType, MethodWrapperType, ModuleType


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _table(text: str) -> dict[str, str]:
    """`[entry]` starts a section, and `owner:` a list of names in it."""
    table, entry, owner = {}, "", ""
    for word in text.split():
        if word.startswith("["):
            entry = word[1:-1]
        elif word.endswith(":"):
            owner = word[:-1]
        else:
            table[f"{owner}.{word}"] = entry
    return table


def dunders(text: str) -> tuple[str, ...]:
    return tuple(f"__{word}__" for word in text.split())


# How the objects of a compiled class behave, and of the Python classes that are taken on trust.
LAYOUTS = _table("""
    [atom] builtins: NoneType NotImplementedType bool bytes complex ellipsis float int range str
        _struct: Struct  datetime: date datetime time timedelta timezone  decimal: Decimal
        re: Match Pattern RegexFlag  zoneinfo: ZoneInfo
    [value] fractions: Fraction  pathlib: Path PosixPath PurePath PurePosixPath PureWindowsPath
        pathlib._local: Path PosixPath PurePath PurePosixPath PureWindowsPath
    [object] builtins: object  types: SimpleNamespace
    [sequence] builtins: list tuple  collections: deque
    [set] builtins: frozenset set
    [mapping] builtins: dict  collections: OrderedDict defaultdict
    [view] builtins: dict_items dict_keys dict_values
    [iterator] builtins: bytearray_iterator bytes_iterator dict_itemiterator dict_keyiterator
        dict_valueiterator enumerate list_iterator list_reverseiterator range_iterator reversed
        set_iterator str_ascii_iterator str_iterator tuple_iterator zip
    [buffer] builtins: bytearray  _blake2: blake2b blake2s  _hashlib: HASH HASHXOF
        _io: BytesIO StringIO  _random: Random  array: array  zlib: Compress Decompress
    [slice] builtins: slice
    [cell] builtins: cell
    [method] builtins: method
    [partial] functools: partial
    [property] builtins: property
    [enum_property] enum: property
    [cached_property] functools: cached_property
    [staticmethod] builtins: staticmethod
    [classmethod] builtins: classmethod
    [tuple_field] _collections: _tuplegetter  collections: _tuplegetter
    [item_getter] operator: itemgetter
    [stream] _io: TextIOWrapper
    [logger] logging: Logger RootLogger
    [variable] _contextvars: ContextVar
    [primitive] asyncio.locks: BoundedSemaphore Event Lock Semaphore
        asyncio.queues: LifoQueue PriorityQueue Queue
    [timeout] asyncio.timeouts: Timeout
    [woken] _asyncio: FutureIter
""")

# The compiled classes whose code calls no method that a subclass can override, but special ones.
SUBCLASSABLE = words("""
    builtins.bytes builtins.dict builtins.float builtins.frozenset builtins.int builtins.list
    builtins.object builtins.property builtins.set builtins.str builtins.tuple _random.Random
    types.SimpleNamespace
""")

CONSTRUCTIBLE = words("buffer exception mapping object scalar sequence set")

CALLABLES = _table("""
    [constant] builtins: NoneType callable id
        builtins.object: __init__ __eq__ __hash__
        time: monotonic monotonic_ns perf_counter perf_counter_ns time time_ns
    [block] time: sleep
    [truth] builtins: bool len  _operator: not_ truth
        builtins.dict: __len__  builtins.list: __len__
    [numeric] builtins: abs bin chr complex divmod float hex int oct ord pow range round
        _operator: abs index inv invert neg pos
        colorsys: hls_to_rgb hsv_to_rgb rgb_to_hls rgb_to_hsv rgb_to_yiq yiq_to_rgb
    [scalar] math: dist fsum sumprod
        _hashlib: compare_digest pbkdf2_hmac scrypt  _operator: _compare_digest
        _struct: Struct calcsize iter_unpack pack unpack unpack_from
        datetime: date datetime time timedelta timezone  decimal: Decimal
        zlib: adler32 compress crc32 decompress
    [scalar_or_default] unicodedata: decimal digit name numeric
    [text] builtins: ascii repr
        builtins.object: __format__ __repr__ __str__  builtins.BaseException: __repr__ __str__
    [convert] builtins: bytes str
    [format_value] builtins: format
    [comparison] builtins: hash  _operator: eq ge gt is_ is_not le lt ne  builtins.object: __ne__
    [operate] _operator: add and_ concat floordiv lshift matmul mod mul or_ pow rshift sub
        truediv xor
    [quantify] builtins: all any
    [fold] builtins: sum  math: prod
    [reduce] _functools: reduce
    [extreme] builtins: max min
    [ordered] builtins: sorted
    [best] heapq: nlargest nsmallest
    [merged] heapq: merge
    [bisect] _bisect: bisect_left bisect_right
    [insort] _bisect: insort_left insort_right
    [heap] _heapq: heapify heappop heappush heappushpop heapreplace
    [instance_check] builtins: isinstance issubclass
    [type_of] builtins: type
    [make_super] builtins: super
    [get_attribute] builtins: getattr hasattr
    [set_attribute] builtins: setattr
    [store_attribute] builtins.object: __setattr__  builtins.BaseException: __setattr__
    [make_iterator] builtins: iter
    [advance] builtins: next
    [passing] builtins: reversed  itertools: chain compress cycle islice
    [flattening] itertools.chain: from_iterable
    [zipping] builtins: zip
    [numbering] builtins: enumerate
    [grouping] itertools: batched combinations combinations_with_replacement pairwise
        permutations product zip_longest
    [mapping] builtins: map
    [star_mapping] itertools: starmap
    [filtering] builtins: filter  itertools: dropwhile filterfalse takewhile
    [repeating] itertools: repeat
    [counting] itertools: count
    [accumulating] itertools: accumulate
    [group_by] itertools: groupby
    [tee] itertools: tee
    [resume] builtins.generator: __next__ close send
    [throw_into] builtins.generator: throw

    [allocate] builtins.object: __new__  builtins.dict: __new__  builtins.list: __new__
        builtins.set: __new__  collections.deque: __new__  _random.Random: __new__
        types.SimpleNamespace: __new__
    [allocate_filled] builtins.frozenset: __new__  builtins.tuple: __new__
    [allocate_scalar] builtins.bytes: __new__  builtins.float: __new__  builtins.int: __new__
        builtins.str: __new__
    [make_slice] builtins: slice
    [init_namespace] types.SimpleNamespace: __init__
    [append] builtins.list: append  builtins.set: add
    [insert] builtins.list: insert  collections.deque: append appendleft insert
    [extend] builtins.list: __init__ extend  collections.deque: __init__ extend extendleft
        builtins.set: __init__ difference_update intersection_update symmetric_difference_update
        update
    [take] builtins.list: clear pop reverse  builtins.set: clear pop  builtins.dict: clear
        collections.OrderedDict: clear  collections.deque: clear pop popleft reverse rotate
    [remove] builtins.list: remove  builtins.set: discard remove  collections.deque: remove
        collections.OrderedDict: move_to_end  builtins.dict: __delitem__
    [search] builtins.list: count index  builtins.tuple: count index  collections.deque: count index
        builtins.dict: __contains__  builtins.set: __contains__  builtins.frozenset: __contains__
        builtins.list: __contains__
    [most_common] collections.Counter: most_common
    [sort] builtins.list: sort
    [shallow_copy] builtins.list: copy  builtins.set: copy  builtins.frozenset: copy
        builtins.dict: copy  collections.deque: copy  collections.OrderedDict: copy
        collections.defaultdict: copy
    [combine] builtins.set: difference intersection isdisjoint issubset issuperset
        symmetric_difference union
        builtins.frozenset: difference intersection isdisjoint issubset issuperset
        symmetric_difference union
        builtins.dict_keys: isdisjoint
    [item] _operator: getitem  builtins.dict: __getitem__  builtins.list: __getitem__
    [store_item] builtins.dict: __setitem__  builtins.list: __setitem__
    [look_up] builtins.dict: get
    [pop_key] builtins.dict: pop  collections.OrderedDict: pop
    [set_default] builtins.dict: setdefault  collections.OrderedDict: setdefault
    [pop_pair] builtins.dict: popitem  collections.OrderedDict: popitem
    [update] builtins.dict: __init__ update  collections.OrderedDict: __init__ update
    [init_defaultdict] collections.defaultdict: __init__
    [from_keys] builtins.dict: fromkeys  collections.OrderedDict: fromkeys
    [keys] builtins.dict: keys  collections.OrderedDict: keys
    [values_of] builtins.dict: values  collections.OrderedDict: values
    [pairs] builtins.dict: items  collections.OrderedDict: items
    [count_elements] _collections: _count_elements

    [make_buffer] builtins: bytearray  _io: BytesIO StringIO  array: array  _blake2: blake2b blake2s
    [make_hash] _hashlib: openssl_md5 openssl_sha1 openssl_sha224 openssl_sha256 openssl_sha384
        openssl_sha3_224 openssl_sha3_256 openssl_sha3_384 openssl_sha3_512 openssl_sha512
        openssl_shake_128 openssl_shake_256  hashlib: __hash_new __py_new  hmac: new
    [make_compressor] zlib: compressobj decompressobj
    [make_memoryview] builtins: memoryview
    [pack_into] _struct: pack_into
    [reseed] random.Random: __init__ seed
    [make_reader] _csv: reader
    [make_writer] _csv: writer
    [write_row] _csv.writer: writerow writerows

    [make_partial] functools: partial
    [make_item_getter] operator: itemgetter
    [make_attribute_getter] operator: attrgetter
    [make_sort_key] _functools: cmp_to_key
    [make_cache] functools: cache lru_cache
    [copy] copy: copy
    [deep_copy] copy: deepcopy
    [replace_fields] dataclasses: replace
    [as_data] dataclasses: asdict astuple
    [enum_member] enum.EnumType: __call__

    [plain]
        base64: a85decode a85encode b16decode b16encode b32decode b32encode b64decode b64encode
        b85decode b85encode standard_b64decode standard_b64encode urlsafe_b64decode
        urlsafe_b64encode
        bz2: compress decompress  gzip: compress decompress  lzma: compress decompress
        hmac: digest  html: escape unescape  string: capwords
        posixpath: basename commonpath dirname isabs join normpath split splitext
        re: compile escape finditer fullmatch match prefixmatch search sub subn
        textwrap: dedent fill indent shorten
    [plain_list] re: findall split  textwrap: wrap
    [statistic] statistics: correlation covariance fmean geometric_mean harmonic_mean mean median
        median_high median_low mode multimode pstdev pvariance quantiles stdev variance
    [dump_json] json: dumps
    [load_json] json: loads
    [leave] sys: exit
    [warn] _warnings: warn

    [print_values] builtins: print
    [log] logging: critical debug error exception info log warning
        logging.Logger: critical debug error exception getEffectiveLevel info isEnabledFor
        log warning
    [read_variable] _contextvars.ContextVar: get
    [decimal_context] decimal: getcontext localcontext  _decimal: getcontext localcontext

    [sleep] asyncio.tasks: sleep
    [make_timeout] asyncio.timeouts: timeout
    [pass_timeout] asyncio.timeouts.Timeout: __aenter__ __aexit__
    [enter_primitive] asyncio.locks._ContextManagerMixin: __aenter__
    [leave_primitive] asyncio.locks._ContextManagerMixin: __aexit__
    [give_up_waiting] asyncio.tasks: _cancel_and_wait ensure_future
""")

# The attributes of compiled classes that may be read.
ATTRIBUTES = _table("""
    [field] builtins.slice: start step stop  collections.deque: maxlen
    [class_of] builtins.object: __class__
    [label] builtins.type: __doc__ __module__ __name__ __qualname__
        builtins.function: __doc__ __module__ __name__ __qualname__
        builtins.builtin_function_or_method: __doc__ __module__ __name__ __qualname__
        _csv.reader: line_num
""")

# Compiled modules whose other functions all take and give plain values.
MODULES = {
    **dict.fromkeys(("math", "math.integer", "_math_integer", "cmath"), "numeric"),
    **dict.fromkeys(("binascii", "unicodedata"), "scalar"),
}

# Wrappers that only keep a repr from recursing, by thread.
REPR_GUARDS = words("""
    dataclasses._recursive_repr.<locals>.wrapper
    reprlib.recursive_repr.<locals>.decorating_function.<locals>.wrapper
""")

# The methods of atoms are `scalar`, but for these. Atoms of all types share one node.
ATOM_METHODS = {
    **dict.fromkeys(("findall", "rsplit", "split", "splitlines"), "scalar_list"),
    **dict.fromkeys(("groupdict", "groups", "maketrans", "partition", "rpartition"), "echo"),
    **dict.fromkeys(("decode", "encode"), "convert"),
    **dict.fromkeys(("format", "format_map"), "fill_template"),
    **dict.fromkeys(("sub", "subn"), "substitute"),
    "__format__": "format_value",
    "pack_into": "pack_into",
    "strptime": "parse_time",
}
ATOM_FORBIDDEN = words("as_tuple clear_cache from_file no_cache scanner string")

# Buffers keep only bytes, numbers or text. Their other methods and attributes change them.
BUFFER_READERS = words("""
    block_size center copy count decode digest digest_size endswith eof find fromhex getstate
    getvalue hex hexdigest index isalnum isalpha isascii isdigit islower isspace isupper itemsize
    join ljust lower lstrip name nbytes replace rfind rindex rjust rsplit rstrip split splitlines
    startswith strip tell tobytes tolist translate typecode unconsumed_tail unused_data upper
    __enter__
""")
BUFFER_WRITERS = words("""
    append byteswap clear close compress decompress extend flush frombytes fromlist getrandbits
    insert pop random read readline readlines remove reverse seed seek setstate truncate update
    write writelines __exit__
""")

VALUE_ATTRIBUTES = words("""
    as_integer_ratio conjugate denominator from_decimal from_float imag is_integer
    limit_denominator numerator real
    anchor as_posix drive full_match is_absolute is_relative_to joinpath match name parent parents
    parts relative_to root stem suffix suffixes with_name with_stem with_suffix
""")
EXCEPTION_FORBIDDEN = words("derive obj object split subgroup")
DECIMAL_SETTINGS = words("Emax Emin capitals clamp prec rounding")
# Home makes these calls, in the step's turn. The first list's are coroutines.
PRIMITIVE_WAITS = words("acquire get join put wait")
PRIMITIVE_CALLS = words("""
    clear empty full get_nowait is_set locked put_nowait qsize release set task_done
""")

ARITHMETIC = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor",
}  # fmt: skip
# The special methods that compiled code calls, by what it is doing with a value.
TRUTH = dunders("bool index len length_hint")
COMPARING = TRUTH + dunders("eq ge gt hash le lt ne")
SHOWING = dunders("format repr str")
CONVERTING = TRUTH + dunders("abs ceil complex float floor int invert neg pos round trunc")
CALCULATING = CONVERTING + tuple(
    f"__{side}{name}__" for name in (*ARITHMETIC.values(), "divmod") for side in ("", "r")
)
ANYTHING = (*{*COMPARING, *SHOWING, *CALCULATING}, *dunders("bytes fspath"))

# These lead to the interpreter's insides, whatever they are asked of.
INTROSPECTIVE = frozenset(
    name
    for kind in (type, FunctionType, MethodType, MethodWrapperType, ModuleType)
    for name in dir(kind)
    if name.startswith("__") and name not in ANYTHING
) - {*dunders("call class doc get init init_subclass module name new qualname setattr")}

# The interpreter knows these without asking the registry of codecs.
ENCODINGS = words("ASCII UTF-8 ascii latin-1 latin1 utf-8 utf8")
ERROR_HANDLERS = words("backslashreplace ignore replace strict surrogateescape")

# Modules whose allowed callables can let go of the GIL.
GIL_RELEASING = words("""
    _blake2 _hashlib binascii bz2 gzip hashlib hmac lzma zlib
""")
