"""The services and the task and network rows as an SVG bar chart, relative to one uvloop."""

from html import escape

from .catalog import SERVICE, SERVICE_ROWS, WORKLOADS
from .results import Results
from .targets import NETWORK, TASKS

COLOURS = {
    "wsloop": "#d9480f",
    "uvloop": "#1971c2",
    "uvloop-processes": "#0b3d6b",
    "uvloop-threads": "#74c0fc",
    "mt-asyncio": "#e6b800",
    "aiofastnet": "#0ca678",
    "zuvloop": "#5c940d",
    "rloop": "#9c36b5",
    "asyncio": "#868e96",
}
WIDTH, LEFT, RIGHT, TOP = 760, 210, 50, 80
BAR, GAP = 9, 10


def render(results: Results) -> str | None:
    """None if no row has uvloop to compare with."""
    titles = {SERVICE + name: row.title for name, row in SERVICE_ROWS.items()}
    titles |= {name: WORKLOADS[name].title for name in TASKS + NETWORK}
    rows = {}
    for name in titles:
        measured = results.samples.get(name, {})
        if "rate" in measured.get("uvloop", ()):
            ours = {"wsloop": "service"} if name.startswith(SERVICE) else {}
            contenders = {c: ours.get(c, c) for c in COLOURS if ours.get(c, c) in measured}
            rows[name] = {
                c: results.advantage(name, key, "uvloop") for c, key in contenders.items()
            }
    if not rows:
        return None
    scale = (WIDTH - LEFT - RIGHT) / max(max(row.values()) for row in rows.values())

    title = f"Operations a second relative to one uvloop, Python {results.build} (longer is better)"
    parts = [_text(16, 24, title, 'font-size="15" font-weight="bold"')]
    shown = [c for c in COLOURS if any(c in row for row in rows.values())]
    for index, contender in enumerate(shown):
        x, y = 16 + index % 5 * 140, 38 + index // 5 * 17
        parts += [_rect(x, y, 10, 10, COLOURS[contender]), _text(x + 15, y + 9, contender)]

    y = TOP
    for name, row in rows.items():
        middle = y + len(row) * BAR / 2 + 4
        parts.append(_text(LEFT - 10, middle, titles[name], 'text-anchor="end"'))
        for contender, ratio in row.items():
            style = 'font-size="9"' + (' font-weight="bold"' if contender == "wsloop" else "")
            parts.append(_rect(LEFT, y, ratio * scale, BAR - 1, COLOURS[contender]))
            parts.append(_text(LEFT + ratio * scale + 4, y + BAR - 1.5, f"{ratio:.2f}x", style))
            y += BAR
        y += GAP

    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" width="{WIDTH}"'
            ' font-family="sans-serif" font-size="12" fill="#212529">',
            f"<title>{title}</title>",
            _rect(0, 0, WIDTH, y, "#ffffff"),  # Readable on dark pages too.
            *parts,
            "</svg>\n",
        ]
    )


def _rect(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:.1f}" height="{height:g}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(text)}</text>'
