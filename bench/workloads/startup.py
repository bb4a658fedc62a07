"""What importing the package costs."""

import os
import subprocess
import sys

from .base import Workload

# Imports on request, so that starting the interpreter is not timed.
SCRIPT = "{before}; print(flush=True); input(); import {module}; print({module}.__name__, flush=True)"


class Import(Workload):
    name = "import, after NumPy's"
    child = None
    weighed = set()

    def prepare(self, contender):
        pass

    def before_round(self, contender):
        self.finish()
        before, self.module = ("import numpy", "t7fast") if contender == "t7fast" else ("pass", "numpy")
        command = [sys.executable, "-P", "-c", SCRIPT.format(before=before, module=self.module) + "; input()"]
        # As in an installed package, the bytecode is compiled already: the first round writes it.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
        self.child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )
        self.child.stdout.readline()

    def run_t7fast(self):
        print(file=self.child.stdin, flush=True)
        return self.child.stdout.readline().strip()

    run_numpy = run_t7fast

    def check(self, result, contender):
        assert result == self.module

    def finish(self):
        if self.child:
            self.child.communicate("\n")
            self.child = None
