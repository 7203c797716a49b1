"""Downloads from the Hugging Face hub that resume, which its client's own do not."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as hf
from filelock import FileLock
from huggingface_hub import constants, errors
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from reflexi.agent.errors import UserError
from reflexi.agent.project.home import data_folder

CHECKPOINT_FILES = re.compile(
    r"(config|tokenizer|tokenizer_config|special_tokens_map|adapter_config)\.json"
    r"|(adapter_)?model[^/]*\.safetensors|chat_template\.jinja"
)

constants.HF_HUB_DISABLE_TELEMETRY = True  # Downloading a file is all that the user asked for.


@contextmanager
def _reaching(what: str) -> Iterator[None]:
    try:
        yield
    except (errors.RepositoryNotFoundError, errors.EntryNotFoundError, errors.HFValidationError) as error:
        raise UserError(f"{what} is neither here nor on the hub: check the name, or log in if it is gated.") from error
    except Exception as error:  # The client lets its HTTP library's errors through, and changes that library.
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"Could not download {what} ({cause}): run the command again to resume.") from error


def download(repo: str, name: str, target: Path) -> Path:
    """Fetch one file. `target` appears only once it is whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"), _reaching(f"{repo}/{name}"):
        if target.exists():
            return target
        url = hf.hf_hub_url(repo, name)
        remote = hf.get_hf_file_metadata(url, timeout=30)
        digest = remote.etag or ""
        # Named for its content, so that a file which changed on the hub starts afresh.
        partial = target.with_name(f"{target.name}.{hashlib.sha256(digest.encode()).hexdigest()[:12]}.part")
        with partial.open("ab") as file:
            headers = build_hf_headers()
            http_get(
                url, file, resume_size=file.tell(), headers=headers, expected_size=remote.size, displayed_filename=name
            )
        with partial.open("rb") as written:
            damaged = len(digest) == 64 and hashlib.file_digest(written, "sha256").hexdigest() != digest
        if damaged:
            partial.unlink()
            raise OSError("its checksum is wrong")
        return partial.replace(target)


def downloads(repo: str) -> Path:
    return data_folder("downloads") / repo.replace("/", "--")


def checkpoint(source: str, *, weights: bool = True) -> Path:
    """The folder that `source` names: itself, or a hub repository's files, fetched if need be."""
    if Path(source).is_dir():
        return Path(source)
    with _reaching(source):
        names = [name for name in hf.list_repo_files(source) if CHECKPOINT_FILES.fullmatch(name)]
    folder = downloads(source)
    folder.mkdir(exist_ok=True)
    for name in names:
        if weights or not name.endswith(".safetensors"):
            cached = hf.try_to_load_from_cache(source, name)
            if isinstance(cached, str) and not (folder / name).exists():
                (folder / name).unlink(missing_ok=True)
                (folder / name).symlink_to(cached)
            download(source, name, folder / name)
    return folder
