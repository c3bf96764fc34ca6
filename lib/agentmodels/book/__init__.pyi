from ._chapter.run import Run as Run, start_chapter as start_chapter
from ._runner.from_python import run_chapter as run_chapter
