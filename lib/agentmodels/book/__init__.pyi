from ._chapter.run import Run as Run, start_chapter as start_chapter
from ._report.command import report as report
from ._report.model_report import ModelReport as ModelReport
from ._report.shipped import published_report as published_report
from ._runner.from_python import run_chapter as run_chapter
