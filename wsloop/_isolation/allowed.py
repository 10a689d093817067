"""The allow-lists. Whatever is missing here keeps a task at home.

An entry belongs here only if it keeps the invariant of `proof.py`: given values that a task may
hold, it yields only such values, calls only what it was handed, and changes only what the task
owns.
"""

from __future__ import annotations

import sys

KNOWN_PYTHON = sys.implementation.name == "cpython" and (3, 11) <= sys.version_info[:2] <= (3, 15)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Opcodes that touch only the frame and the values on its stack. `bytecode.py` vets those that
# name a global, an attribute, a closure variable or an intrinsic.
OPCODES = _words("""
    BEFORE_WITH BINARY_OP BINARY_SLICE BINARY_SUBSCR BUILD_CONST_KEY_MAP BUILD_LIST BUILD_MAP
    BUILD_SET BUILD_SLICE BUILD_STRING BUILD_TUPLE CALL CALL_FUNCTION_EX CALL_KW CHECK_EG_MATCH
    CHECK_EXC_MATCH CLEANUP_THROW COMPARE_OP CONTAINS_OP CONVERT_VALUE COPY COPY_FREE_VARS
    DELETE_FAST DELETE_SUBSCR DICT_MERGE DICT_UPDATE END_FOR END_SEND FORMAT_SIMPLE FORMAT_VALUE
    FORMAT_WITH_SPEC FOR_ITER GET_AWAITABLE GET_ITER GET_LEN GET_YIELD_FROM_ITER IS_OP
    JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT JUMP_FORWARD JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP
    KW_NAMES LIST_APPEND LIST_EXTEND LIST_TO_TUPLE LOAD_ASSERTION_ERROR LOAD_CLOSURE
    LOAD_COMMON_CONSTANT LOAD_CONST LOAD_DEREF LOAD_FAST LOAD_FAST_AND_CLEAR LOAD_FAST_BORROW
    LOAD_FAST_BORROW_LOAD_FAST_BORROW LOAD_FAST_CHECK LOAD_FAST_LOAD_FAST LOAD_SMALL_INT
    LOAD_SPECIAL MAKE_CELL MAKE_FUNCTION MAP_ADD MATCH_KEYS MATCH_MAPPING MATCH_SEQUENCE NOP
    NOT_TAKEN POP_EXCEPT POP_ITER POP_JUMP_BACKWARD_IF_FALSE POP_JUMP_BACKWARD_IF_NONE
    POP_JUMP_BACKWARD_IF_NOT_NONE POP_JUMP_BACKWARD_IF_TRUE POP_JUMP_FORWARD_IF_FALSE
    POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE POP_JUMP_FORWARD_IF_TRUE
    POP_JUMP_IF_FALSE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_IF_TRUE POP_TOP PRECALL
    PREP_RERAISE_STAR PUSH_EXC_INFO PUSH_NULL RAISE_VARARGS RERAISE RESUME RETURN_CONST
    RETURN_GENERATOR RETURN_VALUE SEND SET_ADD SET_FUNCTION_ATTRIBUTE SET_UPDATE STORE_FAST
    STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST STORE_SLICE STORE_SUBSCR SWAP TO_BOOL UNARY_INVERT
    UNARY_NEGATIVE UNARY_NOT UNARY_POSITIVE UNPACK_EX UNPACK_SEQUENCE WITH_EXCEPT_START YIELD_VALUE
""")

INTRINSICS = _words("""
    INTRINSIC_LIST_TO_TUPLE INTRINSIC_PREP_RERAISE_STAR INTRINSIC_STOPITERATION_ERROR
    INTRINSIC_UNARY_POSITIVE
""")

# Attributes that are safe on *every* value a task may hold, so receivers need no type inference.
# Left out on purpose: `format` and `format_map` (they follow attribute names in the template),
# `send` and `throw` (they would hand out the future inside asyncio.sleep), `tofile`, `fromfile`,
# `obj`, `mro`, the frame and code attributes, and every underscored name.
ATTRIBUTES = _words("""
    as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag
    is_integer limit_denominator numerator real to_bytes

    capitalize casefold center count decode encode endswith expandtabs find index isalnum isalpha
    isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper
    join ljust lower lstrip maketrans partition removeprefix removesuffix replace rfind rindex
    rjust rpartition rsplit rstrip split splitlines startswith strip swapcase title translate
    upper zfill

    add append appendleft clear copy difference difference_update discard elements extend
    extendleft from_iterable frombytes fromkeys get insert intersection intersection_update
    isdisjoint issubset issuperset items itemsize keys maxlen most_common move_to_end nbytes pop
    popitem popleft remove reverse rotate setdefault sort start step stop subtract
    symmetric_difference symmetric_difference_update tobytes tolist total union update values

    add_note args colno errno exceptions lineno msg pos reason value

    end expand findall finditer flags fullmatch group groupdict groups lastgroup lastindex match
    pattern search span sub subn

    block_size compress decompress digest digest_size eof flush hexdigest name unconsumed_tail
    unused_data iter_unpack pack pack_into size unpack unpack_from
    getvalue read readline readlines seek tell write writelines

    choice choices expovariate gauss getrandbits normalvariate randbytes randint random randrange
    sample seed shuffle triangular uniform
""")

# Compiled modules whose every function and class is pure.
PURE_MODULES = _words("""
    _bisect _blake2 _bz2 _heapq _lzma _math_integer _md5 _sha1 _sha2 _sha256 _sha3 _sha512 _struct
    binascii cmath itertools math math.integer unicodedata zlib
""")

# Functions and classes, under the module that defines them.
CALLABLES = {
    "builtins": _words("""
        abs all any ascii bin bool bytearray bytes callable chr complex dict divmod enumerate
        filter float format frozendict frozenset hash hex int isinstance issubclass iter len list
        map max memoryview min next object oct ord pow range repr reversed round set slice sorted
        str sum tuple zip
    """),
    "_functools": _words("cmp_to_key reduce"),
    "_hashlib": _words("""
        compare_digest openssl_md5 openssl_sha1 openssl_sha224 openssl_sha256 openssl_sha384
        openssl_sha3_224 openssl_sha3_256 openssl_sha3_384 openssl_sha3_512 openssl_sha512
        openssl_shake_128 openssl_shake_256 pbkdf2_hmac scrypt
    """),
    "_io": _words("BytesIO StringIO"),
    "_operator": _words("""
        abs add and_ concat contains countOf eq floordiv ge getitem gt index indexOf inv invert
        is_ is_not le lshift lt mod mul ne neg not_ or_ pos pow rshift sub truediv truth xor
    """),
    "array": _words("array"),
    "base64": _words("""
        a85decode a85encode b16decode b16encode b32decode b32encode b64decode b64encode b85decode
        b85encode standard_b64decode standard_b64encode urlsafe_b64decode urlsafe_b64encode
    """),
    "bz2": _words("compress decompress"),
    "collections": _words("Counter OrderedDict defaultdict deque"),
    "colorsys": _words("hls_to_rgb hsv_to_rgb rgb_to_hls rgb_to_hsv rgb_to_yiq yiq_to_rgb"),
    "fractions": _words("Fraction"),
    "functools": _words("partial"),
    "gzip": _words("compress decompress"),
    "hashlib": _words("__hash_new __py_new"),
    "heapq": _words("merge nlargest nsmallest"),
    "hmac": _words("digest new"),
    "html": _words("escape unescape"),
    "json": _words("dumps loads"),
    "json.decoder": _words("JSONDecodeError"),
    "lzma": _words("compress decompress"),
    "operator": _words("itemgetter"),
    "random": _words("Random"),
    "re": _words("""
        PatternError compile error escape findall finditer fullmatch match prefixmatch search
        split sub subn
    """),
    "statistics": _words("""
        fmean geometric_mean harmonic_mean mean median median_high median_low mode multimode
        pstdev pvariance quantiles stdev variance
    """),
    "string": _words("capwords"),
    "textwrap": _words("dedent fill indent shorten wrap"),
    "time": _words("sleep"),
}

# Modules whose allowed callables can let go of the GIL.
GIL_RELEASING = _words("""
    _blake2 _bz2 _hashlib _lzma _md5 _sha1 _sha2 _sha256 _sha3 _sha512 binascii bz2 gzip hashlib
    hmac lzma time zlib
""")

# Stateful objects that a suspended task may keep, if nothing else refers to them. Each reports
# the values that it can hand out to the garbage collector, which is how the proof finds them.
OWNABLE = {
    "builtins": _words("""
        bytearray bytearray_iterator bytes_iterator dict dict_itemiterator dict_items
        dict_keyiterator dict_keys dict_valueiterator dict_values enumerate filter list
        list_iterator list_reverseiterator longrange_iterator map range_iterator reversed set
        set_iterator str_ascii_iterator str_iterator tuple_iterator zip
    """),
    "_blake2": _words("blake2b blake2s"),
    "_hashlib": _words("HASH HASHXOF"),
    "array": _words("array"),
    "collections": _words("Counter OrderedDict defaultdict deque"),
    "itertools": _words("chain combinations count islice permutations product repeat"),
    "random": _words("Random"),
    "zlib": _words("Compress Decompress"),
}
