"""Runs mcplint in a pseudo-terminal of 80 by 24, and reads its screen."""

import codecs
import os
import pty
import re
import select
import subprocess
import termios
import time

from launch import MCPLINT, PATIENCE

ROWS, COLUMNS = 24, 80
FRAME_END = "\x1b[?2026l"
# The screen only ever moves the cursor, clears and sets styles and modes.
PIECE = re.compile(r"\x1b\[([?\d;]*)(\w)|([^\x1b\r\n])")


class Terminal:
    def __init__(self, *arguments, **options):
        self.master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (ROWS, COLUMNS))
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
        self.process = subprocess.Popen([MCPLINT, *arguments], start_new_session=True, **streams, **options)
        os.close(slave)
        self.decoder, self.unread = codecs.getincrementaldecoder("utf-8")(), ""
        self.cells, self.row, self.column = {}, 0, 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    def press(self, keys):
        os.write(self.master, keys.encode())
        return self

    def shows(self, text):
        """Returns the screen, once it shows the text."""
        deadline = time.monotonic() + PATIENCE
        while text not in (screen := self.text()):
            assert time.monotonic() < deadline and self.read(), f"waited in vain for {text}:\n{screen}"
            frames, end, self.unread = self.unread.rpartition(FRAME_END)
            self.draw(frames + end)
        return screen

    def quit(self):
        """Returns the exit code, and what was printed after the last frame."""
        self.press("q")
        while self.read():
            pass
        return self.process.wait(), self.unread.rpartition(FRAME_END)[2]

    def read(self):
        try:
            if not select.select([self.master], [], [], 1)[0]:
                return True
            data = os.read(self.master, 65536)
        except OSError:
            return False
        self.unread += self.decoder.decode(data)
        return bool(data)

    def draw(self, output):
        for numbers, command, character in PIECE.findall(output):
            if character:
                self.cells[self.row, self.column] = character
                self.column += 1
            elif command == "H":
                self.row, self.column = (int(number) - 1 for number in numbers.split(";"))
            elif command == "J" or numbers == "?1049":
                self.cells = {}

    def text(self):
        lines = ("".join(self.cells.get((row, column), " ") for column in range(COLUMNS)) for row in range(ROWS))
        return "\n".join(lines)
