"""Which outside tests are never started."""

import inspect
import ipaddress
import re

# These reach beyond loopback without naming a host in a form that is recognised below.
_NOT_LOOPBACK = re.compile(
    r"::test_sourceless_install"  # runs pip
    r"|::test_bind_link_local"
    r"|WithSelectorTests::test_getnameinfo"
    r"|::test_create_connection_bluetooth"
)

_OTHER_LOOPS = re.compile(
    r"[\[-](trio|asyncio\+uvloop)[\]-]"
    # CPython repeats these classes for each selector, which a swapped loop does not take.
    r"|::(Poll|Select)EventLoopTests::"
)

_QUOTED = re.compile(r"""["'](?:\w+://)?([\w.:%-]+)["'/]""")
_DOMAIN = re.compile(r".+\.(com|org|net|edu|io|de|fi|invalid|example|local)\.?")


def is_for_another_loop(item):
    return bool(_OTHER_LOOPS.search(item.nodeid))


def names_an_outside_host(item):
    """True even where the test mocks the network, since a loop may go around its mocks."""
    if _NOT_LOOPBACK.search(item.nodeid):
        return True
    source = _source(item.function)
    for helper in set(re.findall(r"self\.(\w+)\(", source)):
        if not helper.startswith("assert"):
            source += _source(getattr(item.cls, helper, None))
    source = source.replace("https://github.com/", "")  # Links to bug reports, in skip reasons.
    return any(map(_is_outside, _QUOTED.findall(source)))


def _source(function):
    return inspect.getsource(function) if inspect.isfunction(function) else ""


def _is_outside(text):
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return bool(_DOMAIN.fullmatch(text))
    return not (address.is_loopback or address.is_unspecified)
