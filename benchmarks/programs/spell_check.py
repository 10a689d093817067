"""Suggest corrections from a dictionary, by edit distance."""

import asyncio
import itertools

SYLLABLES = ["ka", "lo", "min", "ster", "pra", "de", "tion", "ul", "ve", "ry"]
DICTIONARY = ["".join(parts) for parts in itertools.product(SYLLABLES, repeat=3)]


def distance(a: str, b: str) -> int:
    previous = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        current = [i]
        for j, y in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[-1] + 1, previous[j - 1] + (x != y)))
        previous = current
    return previous[-1]


async def suggest(word: str) -> list[str]:
    return sorted(DICTIONARY, key=lambda candidate: distance(word, candidate))[:3]


async def main() -> None:
    typos = [word[:2] + "x" + word[3:] for word in DICTIONARY[::19]]
    suggestions = await asyncio.gather(*map(suggest, typos))
    for typo, words in zip(typos, suggestions, strict=True):
        print(typo, "->", ", ".join(words))


if __name__ == "__main__":
    asyncio.run(main())
