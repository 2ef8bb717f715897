"""Plays `cordon demo` in tmux, and draws some of its screens as SVG files.

Usage: screenshots.py PROGRAM DIRECTORY
"""

import io
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

PATIENCE_SECONDS = 90
# Its name is random, and means nothing to a reader.
DEMO_DIRECTORY = re.compile(r"/tmp/cordon-demo-\w+")
DARK = TerminalTheme(
    background=(22, 25, 31),
    foreground=(220, 223, 228),
    normal=[
        (22, 25, 31),
        (244, 112, 112),
        (130, 204, 130),
        (229, 192, 110),
        (105, 165, 245),
        (205, 140, 230),
        (90, 195, 210),
        (220, 223, 228),
    ],
)
# Rich's own template loads a font from the web.
TEMPLATE = """\
<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
text {{ font-family: "DejaVu Sans Mono", Menlo, Consolas, monospace; font-size: {char_height}px }}
{styles}
</style>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}{matrix}</g>
</svg>
"""
# The width of a character of the template's first two fonts, as a share of its height.
ASPECT = 0.602


class Terminal:
    """A tmux server of its own."""

    def __init__(self, socket: Path, columns: int) -> None:
        self.socket = socket
        self.columns = columns

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", str(self.socket), *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout

    def has_ended(self) -> bool:
        return self.tmux("display-message", "-p", "#{pane_dead}").strip() == "1"

    def until(self, what: str, holds: Callable[[str], object]) -> None:
        gives_up = time.monotonic() + PATIENCE_SECONDS
        while not holds(screen := self.tmux("capture-pane", "-p")):
            if time.monotonic() > gives_up or self.has_ended() and not holds(screen):
                sys.exit(f"The demo never showed {what}. It shows:\n{screen}")
            time.sleep(0.05)

    def shows(self, pattern: str) -> None:
        self.until(repr(pattern), re.compile(pattern, re.MULTILINE).search)

    def press(self, key: str, pattern: str) -> None:
        """Waits for the key's effect, since keys that came together would count as a paste."""
        self.tmux("send-keys", key)
        self.shows(pattern)

    def select(self, title: str) -> None:
        """Moves down the inbox to a job."""
        while title not in (row := selected(self.tmux("capture-pane", "-p"))):
            self.tmux("send-keys", "j")
            self.until(repr(title), lambda screen: selected(screen).split()[:2] not in ([], row.split()[:2]))

    def svg(self, theme: TerminalTheme) -> str:
        console = Console(file=io.StringIO(), record=True, width=self.columns)
        screen = self.tmux("capture-pane", "-p", "-e", "-N").removesuffix("\n")
        screen = DEMO_DIRECTORY.sub("…", screen)
        console.print(Text.from_ansi(screen), no_wrap=True, overflow="crop")
        svg = console.export_svg(
            title="cordon demo", theme=theme, code_format=TEMPLATE, font_aspect_ratio=ASPECT, unique_id="t"
        )
        # The template has no clipping paths, and line feeds need no element.
        svg = re.sub(r' clip-path="[^"]*"', "", svg)
        return re.sub(r"<text [^>]*>\n</text>", "\n", svg)


def main(program: Path, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with demo([str(program.resolve()), "demo"], columns=80, rows=22) as terminal:

        def save(name: str) -> None:
            path = directory / f"{name}.svg"
            path.write_text(terminal.svg(DARK), encoding="utf-8")
            print(path)

        terminal.shows(r"4 for you +slots 1/3 +0 queued")
        terminal.press("g", r"^>.*Reword the usage line")
        save("inbox")
        terminal.press("Enter", r"\+.*receive")
        save("quarantine")
        terminal.press("Escape", "Needs you")
        terminal.select("The total ignores")
        terminal.press("Enter", r"\+check discount")
        save("diff")


@contextmanager
def demo(command: list[str], columns: int, rows: int) -> Iterator[Terminal]:
    # The pictures must not depend on the caller's settings.
    environment = ["env", "-u", "NO_COLOR", "-u", "COLORFGBG", "-u", "CORDON_ASCII", "-u", "CORDON_LIGHT"]
    environment += ["TMPDIR=/tmp", "LC_ALL=C.UTF-8"]
    with tempfile.TemporaryDirectory() as directory:
        terminal = Terminal(Path(directory, "tmux.sock"), columns)
        size = ["-x", str(columns), "-y", str(rows)]
        keep_errors = ["set-option", "-g", "remain-on-exit", "on", ";"]
        terminal.tmux(*keep_errors, "new-session", "-d", *size, *environment, *command)
        try:
            yield terminal
        finally:
            # The demo removes its containers and its image when it is asked to stop.
            try:
                if not terminal.has_ended():
                    os.kill(int(terminal.tmux("display-message", "-p", "#{pane_pid}")), signal.SIGTERM)
                    terminal.until("its end", lambda _: terminal.has_ended())
            finally:
                terminal.tmux("kill-server")


def selected(screen: str) -> str:
    return next((row for row in screen.splitlines() if row.startswith(">")), "")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
