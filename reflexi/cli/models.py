"""`reflexi model` and `reflexi quantize`."""

from pathlib import Path

from rich.console import Console
from rich.table import Table

from reflexi.agent.clock import Clock
from reflexi.agent.errors import UserError
from reflexi.agent.models.chat import Chat
from reflexi.agent.models.local import Local
from reflexi.agent.project import settings
from reflexi.agent.project.project import Project
from reflexi.cli import catalog
from reflexi.cli.terminal import ask, interactive, plain, say, stages
lazy from reflexi.agent.models.server import Server
lazy from reflexi.quantize.pipeline import build

LISTING_SECONDS = 10


def _current() -> settings.Settings:
    project = Project.around(Path.cwd())
    return settings.load(project.root, project.folder)


def _pick() -> catalog.Model:
    say("reflexi needs a model, which it downloads once and runs on this machine.", "bold")
    for number, model in enumerate(catalog.KNOWN, 1):
        say(f"  {number}. {model.name:<19} {model.download} download, {model.size} kept: {model.note}")
    numbers = [str(number) for number in range(1, len(catalog.KNOWN) + 1)]
    while (answer := ask("Which one? [1] ") or "1") not in numbers:
        say(f"Give a number from 1 to {len(numbers)}.")
    model = catalog.KNOWN[int(answer) - 1]
    settings.remember_model(model.name)
    return model


def prepare(model: catalog.Model) -> Path:
    if not model.path.exists():
        say(f"Preparing {model.name}" + f" ({model.download} to download)" * bool(model.download))
    with stages() as report:
        return catalog.prepare(model, report)


def served(chosen: settings.Settings) -> Chat | None:
    """The model behind the server that the settings name, if they name one."""
    if not chosen.server:
        return None
    server = Server(chosen.server, chosen.model)
    if server.remote:
        say(f"Code and test output leave this machine for {server.host}. The values of locals do not.", "yellow")
    return server


def ready(chosen: settings.Settings) -> Chat:
    return served(chosen) or local(chosen)


def local(chosen: settings.Settings) -> Local:
    """The model that the settings name, set up if this is its first use."""
    model = catalog.find(chosen.model or catalog.DEFAULT)
    if not model.path.exists():
        if not chosen.may_download:
            raise UserError(
                f"This project asks for {model.name}: run reflexi model pull {model.name}, or pass --model."
            )
        if not chosen.model and interactive():
            model = _pick()
    return Local(model.name, prepare(model), prepare(catalog.find(chosen.critic)) if chosen.critic else None)


def list_models(url: str | None) -> None:
    if url := url or _current().server:
        print(*map(plain, Server(url, None).models(Clock(LISTING_SECONDS))), sep="\n")
        return
    current = _current().model or catalog.DEFAULT
    table = Table("", "name", "size", "state", "note", box=None, pad_edge=False)
    table.columns[1].no_wrap = True
    custom = [] if any(model.name == current for model in catalog.listed()) else [catalog.find(current)]
    for model in catalog.listed() + custom:
        table.add_row(
            "*" * (model in custom or model.name == current), plain(model.name), model.size, model.state, model.note
        )
    Console(markup=False, highlight=False).print(table)


def pull(name: str | None) -> None:
    if name:
        model = catalog.find(name)
        loader = Local(model.name, prepare(model))
    else:
        loader = local(_current())
    say(f"{loader.name} is ready at {loader.path}")


def use(name: str) -> None:
    model = catalog.find(name)
    settings.remember_model(model.name)
    say(f"Now using {model.name}." + " It will be downloaded on first use." * (not model.path.exists()))
    if (winner := _current().model) != model.name:
        say(f"Here, REFLEXI_MODEL or [tool.reflexi] overrides that with {winner}.", "yellow")


def quantize(source: str, output: Path | None, kind: str, adapter: str | None, check: bool) -> None:
    kind = kind.upper()
    target = output or Path(f"{Path(source).resolve().name.lower()}{'-merged' * bool(adapter)}-{kind.lower()}.gguf")
    if target.exists():
        raise UserError(f"{target} exists: remove it, or name another file with --output.")
    with stages() as report:
        quality = build(source, target, kind, report, adapter=adapter, check=check)
    print(plain(f"{target}: {kind}, {target.stat().st_size / 1e6:.0f} MB"))
    if quality:
        print(f"speed: reads {quality.read_speed:.0f} and writes {quality.write_speed:.0f} tokens a second")
        print(f"against F16, on {quality.tokens} tokens of code: KL {quality.kl:.4f}, top-1 {quality.top1:.1%}")
