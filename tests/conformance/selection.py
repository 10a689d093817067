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

_HOST_ARGUMENT = {
    "socket.connect": 1,
    "socket.sendto": 1,
    "socket.getaddrinfo": 0,
    "socket.getnameinfo": 0,
    "socket.gethostbyaddr": 0,
    "socket.gethostbyname": 0,
}


def is_for_another_loop(item):
    # The swap does not reach a child's pytest, which would take seconds to test stock asyncio.
    in_a_child = "test_pytest_plugin" in item.nodeid and "_subprocess(" in _source(item.function)
    return in_a_child or bool(_OTHER_LOOPS.search(item.nodeid))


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


class Tripwire:
    """An audit hook. It stops a test that reading its source let through, before it asks."""

    def __init__(self):
        self.hosts = []

    def __call__(self, event, args):
        if event not in _HOST_ARGUMENT:
            return
        host = args[_HOST_ARGUMENT[event]]
        if isinstance(host, tuple):
            host = host[0]
        elif event in ("socket.connect", "socket.sendto"):
            return  # A Unix socket's path.
        if isinstance(host, bytes):
            host = host.decode(errors="replace")
        if isinstance(host, str) and not _is_this_machine(host):
            self.hosts.append(host)
            raise PermissionError(f"{host!r} is not loopback")


def _is_this_machine(host):
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in ("", "localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _source(function):
    return inspect.getsource(function) if inspect.isfunction(function) else ""


def _is_outside(text):
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return bool(_DOMAIN.fullmatch(text))
    return not _is_this_machine(text)
