"""The models that reflexi knows by name, and the way from any model's name to a ready GGUF."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
lazy import shutil

lazy from filelock import FileLock

from reflexi.agent.errors import UserError
from reflexi.agent.project.home import data_folder
lazy from reflexi.quantize import hub, pipeline

DEFAULT = "reflexicoder-1.7b"
ADAPTERS = Path(__file__).parents[1] / "adapters"
HUB_FILE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/(\w[\w./-]*\.gguf)")


@dataclass(frozen=True)
class Model:
    name: str
    repo: str = ""
    file: str = ""
    """The GGUF to download. Without one, the repository's checkpoint is quantised to `kind`."""
    kind: str = "Q4_0"
    download: str = ""
    size: str = ""
    note: str = ""
    own: bool = False
    """Whether it was trained on this machine."""
    adapter: str | None = None
    """The folder of an adapter that is merged into the checkpoint."""

    @property
    def path(self) -> Path:
        if not (self.repo or self.own):
            return Path(self.name)
        return data_folder("models") / f"{self.name.removesuffix('.gguf').replace('/', '--')}.gguf"

    @property
    def state(self) -> str:
        return "ready" if self.path.exists() else f"{self.download} download".strip()


SMOL = "HuggingFaceTB/SmolLM2-{}-Instruct"
KNOWN = [
    Model(
        DEFAULT,
        SMOL.format("1.7B"),
        *("", "Q4_0", "3.4 GB", "1.0 GB", "the default: smollm2-1.7b, trained to name a bug"),
        adapter=str(ADAPTERS / DEFAULT),
    ),
    Model(
        "qwen2.5-coder-1.5b",
        "Qwen/Qwen2.5-Coder-1.5B-Instruct-GGUF",
        "qwen2.5-coder-1.5b-instruct-q4_k_m.gguf",
        *("Q4_K_M", "1.1 GB", "1.1 GB", "trained on code, and probably stronger; unmeasured"),
    ),
    Model(
        "qwen3-4b",
        "unsloth/Qwen3-4B-Instruct-2507-GGUF",
        "Qwen3-4B-Instruct-2507-Q4_K_M.gguf",
        *("Q4_K_M", "2.5 GB", "2.5 GB", "for eight cores or a GPU; unmeasured"),
    ),
    Model("smollm3-3b", "HuggingFaceTB/SmolLM3-3B", "", "Q4_0", "6.2 GB", "1.8 GB", "slower; also writes whole edits"),
    Model("smollm2-1.7b", SMOL.format("1.7B"), "", "Q4_0", "3.4 GB", "1.0 GB", "the default's untrained base"),
    Model("smollm2-360m", SMOL.format("360M"), "", "Q8_0", "0.7 GB", "0.4 GB", "weak; for small training runs"),
    Model("smollm2-135m", SMOL.format("135M"), "", "Q8_0", "0.3 GB", "0.1 GB", "very weak; for tests"),
]


def trained(name: str) -> Model:
    return Model(name, note="trained here", own=True)


def training_folder(name: str) -> Path:
    return data_folder("training") / name


def listed() -> list[Model]:
    """The known models, then those that `reflexi train` has registered."""
    names = {path.stem for path in data_folder("models").glob("*.gguf") if "--" not in path.stem}
    return KNOWN + [trained(name) for name in sorted(names - {model.name for model in KNOWN})]


def find(name: str) -> Model:
    """A known name, a GGUF on disk, or OWNER/REPO/FILE.gguf on the hub. Never a stand-in for it."""
    if known := next((model for model in listed() if model.name == name), None):
        return known
    path = Path(name).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise UserError(f"{name} is not a GGUF file: make one with reflexi quantize.")
        return Model(str(path.resolve()))
    # A mistyped path must not turn into a download.
    if (match := HUB_FILE.fullmatch(name)) and ".." not in name and not Path(path.parts[0]).exists():
        return Model(name, match[1], match[2])
    raise UserError(f"There is no model {name}: give a name from reflexi model list, a GGUF, or OWNER/REPO/FILE.gguf.")


def prepare(model: Model, report: Callable[[str], None]) -> Path:
    """Download or build the model, unless it is ready. This is the only time that the network is used."""
    if model.path.exists():
        return model.path
    if model.file:
        return hub.download(model.repo, model.file, model.path)
    with FileLock(f"{hub.downloads(model.repo)}.lock"):  # Two models may be built from one download.
        if not model.path.exists():
            pipeline.build(model.repo, model.path, model.kind, report, adapter=model.adapter, check=False)
            shutil.rmtree(hub.downloads(model.repo))
    return model.path
