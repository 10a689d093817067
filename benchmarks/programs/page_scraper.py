"""Fetch pages, and pull out their links and words."""

import asyncio
from html.parser import HTMLParser
from urllib.parse import urljoin


class Extractor(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.links: set[str] = set()
        self.words = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.links.add(urljoin(self.base, target))

    def handle_data(self, data: str) -> None:
        self.words += len(data.split())


async def fetch(url: str) -> str:
    await asyncio.sleep(0.01)
    items = "".join(
        f'<li class="row"><a href="../item/{n * len(url) % 701}">Item {n}</a> in <b>stock</b></li>'
        for n in range(900)
    )
    return f"<html><body><h1>{url}</h1><ul>{items}</ul></body></html>"


async def scrape(url: str) -> tuple[str, int, int]:
    try:
        html = await asyncio.wait_for(fetch(url), timeout=60)
    except TimeoutError:
        return url, 0, 0
    parser = Extractor(url)
    parser.feed(html)
    return url, len(parser.links), parser.words


async def main() -> None:
    urls = [f"https://shop.example/list/{page}" for page in range(30)]
    for url, links, words in await asyncio.gather(*(scrape(url) for url in urls)):
        print(f"{url}: {links} links, {words} words")


if __name__ == "__main__":
    asyncio.run(main())
