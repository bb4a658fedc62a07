"""Torch7's own torch.load as a peer, where Torch7 is installed."""

import shutil
import subprocess
from functools import cache

import pytest

# Loads on request, so that neither starting Lua nor freeing the last result is timed.
SERVER = """
require 'torch'
for command in io.lines() do
   if command == 'load' then
      value = torch.load([[%s]], '%s')
      print('loaded')
   elseif command == 'count' then
      local count = 0
      if torch.isTensor(value) then count = value:size(1) else for _ in pairs(value) do count = count + 1 end end
      print(count)
   else
      value = nil
      collectgarbage()
      print('freed')
   end
   io.flush()
end
"""


@cache
def interpreter():
    for path in filter(None, map(shutil.which, ("luajit", "th"))):
        probe = subprocess.run(
            [path, "-e", "require 'torch'"], stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        if probe.returncode == 0:
            return path
    return None


class WithTorch7:
    """Adds the contender to a workload whose top-level value has `self.count` entries."""

    mode = "binary"
    lua = None

    def prepare(self, contender):
        super().prepare(contender)
        if contender == "torch7":
            if interpreter() is None:
                pytest.skip("no th or luajit with torch on the PATH")
            command = [interpreter(), "-e", SERVER % (self.path, self.mode)]
            self.lua = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, command):
        print(command, file=self.lua.stdin, flush=True)
        return self.lua.stdout.readline().strip()

    def before_round(self, contender):
        if self.lua:
            self.ask("free")

    def run_torch7(self):
        return self.ask("load")

    def check(self, result, contender):
        if self.lua:
            assert (result, self.ask("count")) == ("loaded", str(self.count))
        else:
            self.check_value(result, contender)

    def finish(self):
        if self.lua:
            self.lua.communicate()
