"""Fetch, merge, convert, quantise, check."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from reflexi.agent.errors import UserError
from reflexi.quantize import hub
from reflexi.quantize.check import Quality, compare
from reflexi.quantize.convert import convert, read_config
from reflexi.quantize.rounding import importance, quantization_types, quantize_file

FINE = ("F16", "Q8_0")  # llama.cpp uses no importance matrix for these.


def build(
    source: str,
    target: Path,
    kind: str,
    report: Callable[[str], None],
    *,
    adapter: str | None = None,
    check: bool = True,
) -> Quality | None:
    """Make `target`, which appears only once it is whole. `report` is told each stage."""
    if kind not in quantization_types():
        raise UserError(f"There is no type {kind}: choose from {', '.join(quantization_types())}.")
    read_config(hub.checkpoint(source, weights=False))  # Refuse before the large download.
    folder, adapter_folder = hub.checkpoint(source), hub.checkpoint(adapter) if adapter else None
    # A fixed name, so that the next run clears what a killed one left.
    work = target.with_name(f".{target.name}.work")
    work.mkdir(parents=True, exist_ok=True)
    with FileLock(work / "lock"):
        try:
            full = result = work / "full.gguf"
            for share in convert(folder, full, adapter_folder):
                report(f"Converting: {share:.0%}")
            if kind != "F16":
                report(f"Quantising to {kind}")
                quantize_file(full, result := work / "quantized.gguf", kind, {})
            if kind not in FINE:
                # The rough model stands in for the full one, which is slower and may not fit in memory.
                report("Quantising again, sparing the weights that matter most for code")
                quantize_file(full, result, kind, importance(result))
            if check:
                report("Comparing with the unquantised model")
            quality = compare(full, result) if check else None
            result.replace(target)
        finally:
            shutil.rmtree(work, ignore_errors=True)
    return quality
