"""The command line. What a command needs is imported lazily, so that `--help` stays quick."""

import os
import sys
import time
import traceback
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from reflexi import __version__
from reflexi.agent.errors import UserError
lazy from reflexi.agent.events import Outcome
lazy from reflexi.cli import apply as applying
lazy from reflexi.cli import evaluation, models, training
lazy from reflexi.cli.fix import fix as run_fix
lazy from reflexi.cli.hook import install as installing
lazy from reflexi.cli.hook.run import run as run_hook
lazy from reflexi.cli.report import print_json
lazy from reflexi.cli.tasks import write as write_tasks
lazy from reflexi.cli.terminal import say
lazy from reflexi.cli.tui.app import launch
lazy from reflexi.cli.write import write as run_write
lazy from reflexi.train.data.makers import from_accepted, from_history, from_releases, injected

STARTED = time.monotonic()

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, context_settings={"max_content_width": 110})
model_app = typer.Typer(help="List, download and choose models.", no_args_is_help=True)
hook_app = typer.Typer(help="Check each commit, and suggest a patch for what it breaks.", no_args_is_help=True)
tasks_app = typer.Typer(help="Make repair tasks from a Python project that has tests.", no_args_is_help=True)
app.add_typer(hook_app, name="hook")
app.add_typer(model_app, name="model")
app.add_typer(tasks_app, name="tasks")

ModelOption = Annotated[
    str | None,
    Option(metavar="NAME|PATH", help="A name from `model list`, a GGUF, or OWNER/REPO/FILE.gguf."),
]
Critic = Annotated[str | None, Option(metavar="NAME|PATH", help="Another model, or an adapter, to judge code.")]
# Spelled out, since importing the strategies would slow --help.
STRATEGIES = "auto, reason, fork, fork-no-reflection, rewrite, reflexicoder, ctrl, codecor, single, resample"
StrategyOption = Annotated[str | None, Option(metavar="NAME", help=f"{STRATEGIES}. Default: auto.")]
ServerOption = Annotated[str | None, Option(metavar="URL", help="Use a model behind an OpenAI-style server.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of a diff.")]
TimeLimit = Annotated[float | None, Option(metavar="SECONDS", help="For the whole command. Default: 120.")]
Seed = Annotated[int | None, Option(metavar="N", help="For sampling. Default: 0.")]
Interpreter = Annotated[str | None, Option(metavar="PATH", help="The interpreter that runs the code.")]
Allow = Annotated[
    list[str] | None, Option(metavar="WHAT", help="Let code have network, env:NAME, read:PATH or memory:GB.")
]
NoSandbox = Annotated[bool, Option("--no-sandbox", help="Run unread code with all your rights.")]
Folder = Annotated[Path, Argument(exists=True, file_okay=False, help="A project's folder.")]
TaskFile = Annotated[Path, Option("--output", "-o", help="The task file to write.")]
Count = Annotated[int, Option(min=1, help="How many tasks at most.")]
Python = Annotated[str, Option(metavar="PATH", show_default=False, help="Runs the tests. Default: reflexi's own.")]


@app.callback(invoke_without_command=True)
def start(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Show the version.")] = False,
    server: ServerOption = None,
    model: ModelOption = None,
) -> None:
    """Fix bugs with a model on your own machine. With no command, open the interactive app."""
    if version:
        print(f"reflexi {__version__}")
        raise typer.Exit
    if context.invoked_subcommand:
        if server or model:
            raise UserError("Give --server and --model after the command's name.")
        return
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        launch(server=server, model=model)
    else:
        print(context.get_help())


@app.command()
def fix(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH]...", help="Files, folders or tests. Default: whatever fails.")
    ] = None,
    test: Annotated[str | None, Option(metavar="CMD", help="The command that shows the bug.")] = None,
    message: Annotated[
        str | None, Option("--message", "-m", metavar="TEXT", help="A change to make, or a hint if a test fails.")
    ] = None,
    apply: Annotated[bool, Option("--apply", help="Write the patch if it fixes the failures.")] = False,
    as_json: Json = False,
    form: Annotated[str, Option("--format", metavar="NAME", help="diff, json, github or sarif.")] = "diff",
    model: ModelOption = None,
    server: ServerOption = None,
    critic: Critic = None,
    strategy: StrategyOption = None,
    time_limit: TimeLimit = None,
    seed: Seed = None,
    python: Interpreter = None,
    allow: Allow = None,
    no_sandbox: NoSandbox = False,
    trace: Annotated[
        Path | None, Option(metavar="FILE", help="Record prompts, replies, patches and decisions.")
    ] = None,
) -> None:
    """Find a bug, and print a tested patch."""
    flags = {
        "test": test,
        "model": model,
        "server": server,
        "critic": critic,
        "strategy": strategy,
        "time_limit": time_limit,
        "seed": seed,
    }
    limits = {"python": python, "allow": allow, "sandbox": False if no_sandbox else None}
    raise typer.Exit(
        run_fix(paths or [], message, apply, "json" if as_json else form, STARTED, trace, **flags, **limits)
    )


@app.command()
def write(
    task: Annotated[str, Argument(help="What the code should do. Examples such as f(2) == 4 are checked.")],
    output: Annotated[Path, Option("--output", "-o", help="The file to write, which must not exist.")],
    as_json: Json = False,
    model: ModelOption = None,
    server: ServerOption = None,
    critic: Critic = None,
    strategy: StrategyOption = None,
    time_limit: TimeLimit = None,
    seed: Seed = None,
    python: Interpreter = None,
    allow: Allow = None,
    no_sandbox: NoSandbox = False,
) -> None:
    """Write a new file."""
    flags = {
        "model": model,
        "server": server,
        "critic": critic,
        "strategy": strategy,
        "time_limit": time_limit,
        "seed": seed,
    }
    limits = {"python": python, "allow": allow, "sandbox": False if no_sandbox else None}
    raise typer.Exit(run_write(task, output, as_json, STARTED, **flags, **limits))


@app.command("apply")
def apply_command(
    tests: Annotated[bool, Option("--tests", help="Also write the edits to tests that it offers.")] = False,
) -> None:
    """Write this work tree's latest proposal."""
    applying.apply(tests)


@app.command()
def undo() -> None:
    """Take back the patch that was applied last."""
    applying.undo()


@hook_app.command()
def install() -> None:
    """Add the pre-commit hook to this repository, keeping any that it has."""
    installing.install()


@hook_app.command()
def uninstall() -> None:
    """Remove the hook, and restore what was there."""
    installing.uninstall()


@hook_app.command()
def run(server: ServerOption = None, model: ModelOption = None) -> None:
    """Check what is staged. Exits with 3 only to block the commit."""
    raise typer.Exit(run_hook(STARTED, server=server, model=model))


@model_app.command("list")
def list_command(server: ServerOption = None) -> None:
    """Show the known models, or a server's. A star marks the current one."""
    models.list_models(server)


@model_app.command()
def pull(name: Annotated[str | None, Argument(help="Default: the current model.")] = None) -> None:
    """Download and prepare a model."""
    models.pull(name)


@model_app.command()
def use(name: Annotated[str, Argument(help="A name, a GGUF, or OWNER/REPO/FILE.gguf.")]) -> None:
    """Make a model the current one."""
    models.use(name)


@app.command()
def quantize(
    source: Annotated[str, Argument(help="A hub id, or a folder of safetensors.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Default: NAME-TYPE.gguf, here.")] = None,
    kind: Annotated[str, Option("--type", help="F16, Q8_0, Q6_K, Q5_K_M, Q4_K_M, Q4_0 and others.")] = "Q4_0",
    adapter: Annotated[str | None, Option(help="A LoRA adapter to merge: a hub id or a folder.")] = None,
    check: Annotated[bool, Option(help="Compare with the unquantised model, which needs its memory.")] = True,
) -> None:
    """Convert a llama, smollm3, qwen2 or qwen3 checkpoint to GGUF."""
    models.quantize(source, output, kind, adapter, check)


@app.command()
def train(
    recipe: Annotated[str, Argument(help="A recipe file, or smoke, cpu, gpu, critic, reflectrl or paper.")],
    output: Annotated[Path | None, Option("--output", "-o", help="The run's folder; a rerun resumes from it.")] = None,
    base: Annotated[str | None, Option(help="A hub id or a folder, in place of the recipe's.")] = None,
    data: Annotated[list[str] | None, Option(help="A task file or dataset, in place of the recipe's.")] = None,
    export: Annotated[bool, Option("--export", help="Then make a GGUF, and register it by the recipe's name.")] = False,
) -> None:
    """Train a model or a critic."""
    training.train(recipe, output, base, data, export)


@app.command("eval")
def eval_command(
    tasks: Annotated[str, Argument(help="A task file in JSON Lines, a dataset's name, or traces to replay.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Results go here; a rerun resumes from it.")] = None,
    strategy: Annotated[list[str] | None, Option(metavar="NAME", help="Repeat it to compare at equal time.")] = None,
    mode: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="fix, locate, untested, right or write. Default: by the tasks.",
        ),
    ] = None,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="For each task.")] = 60,
    every: Annotated[int, Option(metavar="N", min=1, help="Take every Nth task.")] = 1,
    model: ModelOption = None,
    server: ServerOption = None,
    critic: Critic = None,
    seed: Annotated[int, Option(metavar="N", help="For sampling.")] = 0,
    python: Annotated[str | None, Option(metavar="PATH", help="Runs the tests. Default: reflexi's own.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    trace: Annotated[Path | None, Option(metavar="FOLDER", help="Write each repair's trace here.")] = None,
) -> None:
    """Run the agent over tasks, and report how it did."""
    flags = {
        "time_limit": time_limit,
        "model": model,
        "server": server,
        "critic": critic,
        "seed": seed,
        "python": python,
    }
    evaluation.run(tasks, output, strategy or ["auto"], mode, every, as_json, trace, **flags)


@tasks_app.command()
def inject(folder: Folder, output: TaskFile, count: Count = 20, seed: int = 0, python: Python = sys.executable) -> None:
    """Put one small bug into each of some functions."""
    write_tasks(injected(folder, python, count, seed), output)


@tasks_app.command()
def history(folder: Folder, output: TaskFile, count: Count = 20, python: Python = sys.executable) -> None:
    """Undo real fixes from a repository's commits."""
    write_tasks(from_history(folder, python, count, output.with_suffix(".projects")), output)


@tasks_app.command()
def accepted(folder: Folder, output: TaskFile, python: Python = sys.executable) -> None:
    """Undo the patches that you applied in a work tree."""
    write_tasks(from_accepted(folder, python), output)


@tasks_app.command()
def releases(earlier: Folder, later: Folder, output: TaskFile, python: Python = sys.executable) -> None:
    """Put back each function of a release as an earlier release had it."""
    write_tasks(from_releases(earlier, later, python), output)


def _fail(message: str) -> int:
    say(f"reflexi: {message}", "red")
    if sys.argv[1:2] in (["fix"], ["write"]) and {"--json", "--format=json"} & {
        *sys.argv,
        *map("=".join, pairwise(sys.argv)),
    }:
        print_json(Outcome("error", seconds=time.monotonic() - STARTED), error=message)
    return 2


def main() -> NoReturn:
    """The one place where failures become exit codes."""
    try:
        code = app(prog_name="reflexi", standalone_mode=False) or 0
    except UserError as error:
        code = _fail(str(error))
    except OSError as error:
        code = _fail(f"{error.strerror or error}" + f": {error.filename}" * bool(error.filename))
    except KeyboardInterrupt, typer.Abort:
        code = 130
    except typer.TyperException as error:
        code = _fail(error.format_message())
    except Exception as error:  # Exit 1 would read as "not fixed".
        traceback.print_exc()
        code = _fail(f"An internal error stopped the command: {error!r}")
    sys.stdout.flush()
    sys.stderr.flush()
    # A model may still be loading on another thread, and would crash an orderly exit.
    os._exit(code)
