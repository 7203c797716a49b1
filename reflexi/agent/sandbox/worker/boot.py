"""Loads the worker under a name that no project uses, and leaves nothing of reflexi on the import path."""

import os
import sys
import types

if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(here)]
    package = sys.modules["_reflexi_worker"] = types.ModuleType("_reflexi_worker")
    package.__path__ = [here]
    __import__("_reflexi_worker.serve").serve.main()
