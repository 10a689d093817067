"""Eight tasks share one httpx client and parse HTML. Run as a module, this is the site."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from typing import Any

from .harness import HOST, Batches, Sample, check, rate

LINKS = 800
TASKS, PAGES_EACH = 8, 4


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str | None] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.links.append(dict(attrs)["href"])


def _page() -> bytes:
    items = (f'<li class="row"><a href="/page/{n}">Page <b>{n}</b></a></li>' for n in range(LINKS))
    return f"<html><body><ul>{''.join(items)}</ul></body></html>".encode()


def _count_links(text: str) -> int:
    parser = _LinkParser()
    parser.feed(text)
    return len(parser.links)


def parse_on_threads(threads: int = 2) -> Sample:
    """The parsing alone, with no loop: the most that a crawler could gain on this machine."""
    page, count = _page(), TASKS * PAGES_EACH
    batches = Batches()
    with ThreadPoolExecutor(threads) as pool:
        for _ in batches:
            found = pool.map(_count_links, [page.decode() for _ in range(count)])
            check(list(found), [LINKS] * count)
    return batches.rate(count)


def parse_on_one_thread() -> Sample:
    return parse_on_threads(1)


async def _visit(client: Any, address: str) -> int:
    found = 0
    for page in range(PAGES_EACH):
        response = await client.get(f"{address}/page/{page}")
        found += _count_links(response.text)
    return found


async def crawl() -> Sample:
    import httpx

    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as site:
        assert site.stdout
        address = f"http://{HOST}:{int(site.stdout.readline())}"
        async with httpx.AsyncClient(trust_env=False) as client:

            async def batch() -> None:
                found = await asyncio.gather(*(_visit(client, address) for _ in range(TASKS)))
                check(found, [LINKS * PAGES_EACH] * TASKS)

            return await rate(batch, TASKS * PAGES_EACH)


async def _serve_until_stdin_closes() -> None:
    page = _page()
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n" % len(page)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while line := await reader.readline():
            if line == b"\r\n":
                writer.write(head + page)
        writer.close()

    server = await asyncio.start_server(answer, HOST, 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_serve_until_stdin_closes())
