"""Render the Mandelbrot set, one task for each row."""

import asyncio

WIDTH, HEIGHT, LIMIT = 120, 48, 6000
SHADES = " .:-=+*#%"


def escape_time(c: complex) -> int:
    z = 0j
    for step in range(LIMIT):
        z = z * z + c
        if abs(z) > 2:
            return step
    return LIMIT


async def render_row(y: int) -> str:
    row = ""
    for x in range(WIDTH):
        steps = escape_time(complex(3 * x / WIDTH - 2.1, 2.4 * y / HEIGHT - 1.2))
        row += "@" if steps == LIMIT else SHADES[steps % len(SHADES)]
    return row


async def main() -> None:
    print("\n".join(await asyncio.gather(*(render_row(y) for y in range(HEIGHT)))))


if __name__ == "__main__":
    asyncio.run(main())
