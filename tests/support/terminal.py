"""The binary on a terminal."""

import os
import pty
import select
import subprocess
import termios

from support import DAVIT, until


class Terminal:
    def __init__(self, *arguments, env):
        self.own, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, 200))
        self.process = subprocess.Popen(
            [DAVIT, *map(str, arguments)], env=env, stdin=theirs, stdout=theirs, stderr=theirs
        )
        self.theirs, self.text = theirs, ""

    def await_text(self, wanted):
        """All that came before it, which is then forgotten."""

        def arrived():
            while select.select([self.own], [], [], 0)[0]:
                self.text += os.read(self.own, 65536).decode(errors="replace")
            assert wanted in self.text
            return True

        until(arrived, 120)
        before, _, self.text = self.text.partition(wanted)
        return before

    def type(self, text):
        os.write(self.own, text.encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.own)
        os.close(self.theirs)
