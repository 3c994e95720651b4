#!/usr/bin/env python3
"""Makes docs/screen.svg from the real program, run in a tmux of its own.

cargo build && python3 docs/picture.py
"""

import argparse
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from xml.sax.saxutils import escape

ROOT = Path(__file__).resolve().parent.parent
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 16, 14
AT_REST_SECONDS = 3


@dataclass(frozen=True)
class Theme:
    background: str
    foreground: str
    palette: list[str]


DARK = Theme(
    "#16181d", "#d7dae0", ["#16181d", "#f0717a", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", "#d7dae0"]
)
LIGHT = Theme(
    "#ffffff", "#24292f", ["#24292f", "#cf222e", "#116329", "#9a6700", "#0969da", "#8250df", "#1b7c83", "#6e7781"]
)


@dataclass(frozen=True)
class Style:
    colour: int | None = None
    bold: bool = False
    dim: bool = False
    underlined: bool = False
    reverse: bool = False

    def after(self, sgr: str) -> "Style":
        style, codes = self, iter(int(code or 0) for code in re.split("[;:]", sgr))
        switches = {1: ("bold",), 2: ("dim",), 4: ("underlined",), 7: ("reverse",)}
        resets = {22: ("bold", "dim"), 24: ("underlined",), 27: ("reverse",)}
        for code in codes:
            if code == 0:
                style = Style()
            elif code == 38:
                next(codes)
                style = replace(style, colour=next(codes) % 8)
            elif 30 <= code <= 39:
                style = replace(style, colour=code - 30 if code < 38 else None)
            else:
                changes = dict.fromkeys(switches.get(code, ()), True) | dict.fromkeys(resets.get(code, ()), False)
                style = replace(style, **changes)
        return style


def runs(screen: str) -> Iterator[tuple[int, int, str, Style]]:
    """Each stretch of text in one style, with its row and column."""
    style = Style()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for index, part in enumerate(re.split(r"\x1b\[([\d;:]*)m", line)):
            if index % 2:
                style = style.after(part)
            elif part:
                yield row, column, part, style
                column += len(part)


def svg(screen: str, columns: int, rows: int, theme: Theme) -> str:
    width, height = round(columns * CELL_WIDTH + 2 * MARGIN), rows * CELL_HEIGHT + 2 * MARGIN
    shapes = [f'<rect width="{width}" height="{height}" rx="8" fill="{theme.background}"/>']
    for row, column, text, style in runs(screen):
        ink = theme.foreground if style.colour is None else theme.palette[style.colour]
        left, top = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
        box = f'x="{left:.1f}" width="{len(text) * CELL_WIDTH + 0.5:.1f}" fill="{ink}"'
        if style.underlined:
            shapes.append(f'<rect {box} y="{top + CELL_HEIGHT - 2}" height="1"/>')
        if style.reverse:
            shapes.append(f'<rect {box} y="{top}" height="{CELL_HEIGHT}"/>')
            ink = theme.background
        look = f'fill="{ink}"' + ' font-weight="bold"' * style.bold + ' opacity=".6"' * style.dim
        # Words are placed one by one, so that columns line up in any font.
        for word in re.finditer(r"\S+", text):
            place = f'x="{left + word.start() * CELL_WIDTH:.1f}" y="{top + 12}"'
            shapes.append(f'<text {place} textLength="{len(word[0]) * CELL_WIDTH:.1f}" {look}>{escape(word[0])}</text>')
    font = 'font-family="\'DejaVu Sans Mono\', Menlo, Consolas, monospace" font-size="14"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" {font}>'
    return "\n".join([head, *shapes, "</svg>\n"])


def photograph(command: list[str], columns: int, rows: int, ready: str, keys: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*arguments: str) -> str:
            own = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/socket"]
            return subprocess.run([*own, *arguments], check=True, capture_output=True, encoding="utf-8").stdout

        launch = shlex.join(["env", "-u", "NO_COLOR", f"MCPLINT_HOME={folder}", *command])
        tmux("new-session", "-d", "-x", str(columns), "-y", str(rows), launch)
        try:
            deadline, earlier = time.monotonic() + 60, ""
            while (screen := tmux("capture-pane", "-p")) != earlier or ready not in screen:
                if time.monotonic() > deadline:
                    raise SystemExit(f"the screen never came to rest on {ready!r}; name other text with --ready")
                earlier = screen
                time.sleep(AT_REST_SECONDS)
            for key in keys:
                tmux("send-keys", key)
                time.sleep(0.2)
            return tmux("capture-pane", "-p", "-e", "-N")
        finally:
            tmux("kill-session")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arguments", nargs="*", default=["demo"], help="for mcplint")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/debug/mcplint")
    parser.add_argument("--output", type=Path, default=ROOT / "docs/screen.svg")
    parser.add_argument("--size", default="132x32", help="columns and rows")
    parser.add_argument("--ready", default=" messages", help="text to wait for")
    parser.add_argument("--keys", default="g n", help="to press then, as tmux names them")
    parser.add_argument("--light", action="store_true")
    options = parser.parse_args()
    columns, rows = map(int, options.size.split("x"))
    command = [str(options.binary.resolve()), *options.arguments]
    screen = photograph(command, columns, rows, options.ready, options.keys.split())
    options.output.write_text(svg(screen, columns, rows, LIGHT if options.light else DARK), encoding="utf-8")


if __name__ == "__main__":
    main()
