"""Training without the command line, for a machine whose Python is older than reflexi's.

python -m reflexi.train RECIPE FOLDER
"""

import argparse
import os
import sys
from pathlib import Path

from reflexi.agent.errors import UserError
from reflexi.train import recipe, run

parser = argparse.ArgumentParser("python -m reflexi.train", description="Train, as `reflexi train` does.")
parser.add_argument("recipe", help="a recipe file, or a bundled recipe's name")
parser.add_argument("folder", type=Path, help="the run's folder; a rerun resumes from it")
parser.add_argument("--base", help="a hub id or a folder, in place of the recipe's")
parser.add_argument("--data", action="append", help="a task file or dataset, in place of the recipe's")
options = parser.parse_args()
try:
    plan = recipe.load(options.recipe, options.base, options.data, int(os.environ.get("WORLD_SIZE", "1")))
    print(run.train(plan, options.folder, lambda text: print(text, file=sys.stderr)))
except UserError as error:
    parser.exit(2, f"reflexi: {error}\n")
