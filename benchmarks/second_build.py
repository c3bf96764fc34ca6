"""The quick book from an empty cache, and then again. Models and data should be downloaded already."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from agentmodels._files import cache_folder

with tempfile.TemporaryDirectory() as scratch:
    Path(scratch, "downloads").symlink_to(cache_folder("downloads"))
    seconds = []
    for _ in range(2):
        started = time.perf_counter()
        command = [sys.executable, "-m", "agentmodels", "build", "--strict", "--out", Path(scratch, "out")]
        subprocess.run(command, env=os.environ | {"AGENTMODELS_CACHE": scratch}, check=True)
        seconds.append(time.perf_counter() - started)
print(f"The quick book: {seconds[0]:.0f} s, then {seconds[1]:.0f} s, which is {seconds[1] / seconds[0]:.0%}.")
