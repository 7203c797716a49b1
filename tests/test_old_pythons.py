"""The worker keeps to Python 3.8, and training, with all that it imports, to 3.12."""

import subprocess
from pathlib import Path

import reflexi
from tests.samples import other_python

PACKAGE = Path(reflexi.__file__).parent
# The old interpreter has none of the libraries, so each name in one is an empty class.
IMPORT_ALL = """
import importlib, importlib.machinery, sys, types

class Anything(type):
    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Anything(name, (), {})
    def __call__(cls, *args, **options):
        return cls
    def __getitem__(cls, key):
        return cls

class Libraries:
    def find_spec(self, name, path=None, target=None):
        if name[0] != "_" and name.partition(".")[0] not in {"reflexi", *sys.stdlib_module_names}:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
    def create_module(self, spec):
        module = types.ModuleType(spec.name)
        module.__getattr__ = lambda name: getattr(Anything("library", (), {}), name)
        return module
    def exec_module(self, module):
        pass

if hasattr(sys, "stdlib_module_names"):
    sys.meta_path.insert(0, Libraries())
    sys.stdlib_module_names -= {"ctypes"}
for name in sys.argv[1:]:
    importlib.import_module(name)
assert not [name for name in sys.modules if name.startswith("reflexi.cli")]
"""


def assert_imports(version, paths):
    names = [".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in paths]
    command = [other_python(version), "-B", "-c", IMPORT_ALL, *(name for name in names if "__" not in name)]
    done = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)
    assert not done.returncode, done.stderr


def test_training_and_the_agent_import_on_3_12():
    assert_imports("3.12", [path for part in ("train", "quantize", "agent") for path in (PACKAGE / part).rglob("*.py")])


def test_the_worker_imports_on_3_8():
    assert_imports(
        "3.8", [path for path in (PACKAGE / "agent/sandbox/worker").rglob("*.py") if "pytest" not in path.stem]
    )
