"""Collects labelled patches: python benchmarks/yardstick.py PYTHON PATCHES.jsonl TASKS.jsonl...

The tasks need references. The default model forks and weighs. The same command resumes.
"""

import sys
from functools import partial
from pathlib import Path

from reflexi.agent.project.settings import Settings
from reflexi.cli import models
from reflexi.train.data import datasets
from reflexi.train.doubt.yardstick import collect

if __name__ == "__main__":
    python, output, *sources = sys.argv[1:]
    collect([*map(datasets.load, sources)], models.ready(Settings()), python, Path(output), partial(print, flush=True))
