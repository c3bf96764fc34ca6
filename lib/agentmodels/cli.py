"""The `agentmodels` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import argparse
import io
import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from agentmodels._errors import AgentModelsError, no_room, require_extra
from agentmodels._files import cache_root
from agentmodels.book._chapter.settings import PRECISIONS, PROFILES, Settings
from agentmodels.book._chapters import select
from agentmodels.book._sweep.cluster import Cluster
from agentmodels.datasets._registry import DATA_MODES, published_files, registry, whereabouts

__all__ = ["main"]
_TO_RUN, _TO_RENDER = ("ipykernel", "papermill"), ("griffe", "jupyter_book", "wheel")
_NO_ADDRESS = "The notebooks name no repository. Add the git remote origin, or set repository in _config.yml."


def _run(options: argparse.Namespace) -> int:
    """Execute chapters in order, without rendering."""
    require_extra("book", *_TO_RUN)
    from agentmodels.book._runner.execute import run_chapters

    settings = replace(_settings(options), model=options.model, seed=options.seed)
    return _status(run_chapters(select(options.chapters), settings, options.parameter, options.out))


def _report(options: argparse.Namespace) -> int:
    """Ask how well a model models agents, and write the answers as one page. Several go side by side."""
    from agentmodels.book._report.command import find_models, write_report

    settings = Settings("standard", device=options.device, data=options.data)
    settings, cluster = (
        replace(settings, precision=options.precision or settings.precision),
        _cluster(options),
    )
    for each in write_report(find_models(options.models), options.out, settings, cluster):
        print(each)
    return 0


def _export(options: argparse.Namespace) -> int:
    """Write our generated stimuli as JSON Lines, each set with an lm-eval task and a data card."""
    from agentmodels.book._report.exporting import export

    for card in export(options.names, options.out):
        print(f"Wrote {card}, and the files that it describes")
    return 0


def _cluster(options: argparse.Namespace) -> Cluster | None:
    if not options.ray and (options.gpus, options.cpus) != (None, None):
        raise AgentModelsError("--gpus and --cpus are for a cluster. Give --ray too, or leave them out.")
    return Cluster(options.ray, options.gpus, options.cpus) if options.ray else None


def _estimate(options: argparse.Namespace) -> int:
    """Estimate the paper profile's needs, and check them against a 24 GB GPU and 32 GB of RAM."""
    require_extra("book", *_TO_RUN)
    from agentmodels.book._chapter.paper_needs import PAPER_MACHINE, check_needs
    from agentmodels.book._runner.parameters import parse

    chapters, settings = (
        select(options.chapters),
        Settings("paper", options.model, precision=options.precision),
    )
    check_needs(chapters, settings, parse(options.parameter, chapters), print, PAPER_MACHINE)
    return 0


def _settings(options: argparse.Namespace) -> Settings:
    settings = Settings(options.profile, device=options.device, data=options.data, force=options.force)
    return replace(settings, precision=options.precision or settings.precision)


def _status(failed: list[str]) -> int:
    if failed:
        print(f"Failed: {', '.join(failed)}. Finished work is cached, so a new run resumes.", file=sys.stderr)
    return int(bool(failed))


def _sweep(options: argparse.Namespace) -> int:
    """Execute chapters for several models and seeds, then render the site with a page that compares them."""
    require_extra("book", *_TO_RUN, *_TO_RENDER)
    from agentmodels.book._sweep.planning import sweep

    failed = sweep(
        options.chapters, options.model, options.seed or [0], _settings(options), options.parameter,
        options.out, _cluster(options),
    )  # fmt: skip
    return max(_status(failed), _render(options))


def _render(options: argparse.Namespace) -> int:
    """Render the site. Chapters that were not run in the output folder come from the edition."""
    require_extra("book", *_TO_RENDER)
    from agentmodels.book._site.render import render

    print("Rendering", file=sys.stderr)
    print(f"The book is at {render(options.out, strict=options.strict)}")
    return 0


def _build(options: argparse.Namespace) -> int:
    """Execute chapters, then render the site."""
    require_extra("book", *_TO_RUN, *_TO_RENDER)
    return max(_run(options), _render(options))


def _compare(options: argparse.Namespace) -> int:
    """Say which findings moved between two runs, item by item where their items are the same."""
    require_extra("book", "pandas", "pyarrow", "scipy")
    from agentmodels.book._compare import compare, untested

    chapters = compare(options.old, options.new, options.chapters)
    changes = [(chapter.name, change) for chapter in chapters for change in chapter.changes]
    print("\n\n".join(map(str, chapters)).replace("\N{MINUS SIGN}", "-"))
    compared = [change for _, change in changes if change.shift]
    print(
        f"\nFindings compared: {len(compared)}. Moved: {sum(change.moved for change in compared)}. "
        f"Changed verdict: {sum(change.fails('verdict') for change in compared)}."
    )
    failed = [f"{name}:{change.id}" for name, change in changes if any(map(change.fails, options.fail_on))]
    if failed:
        print(f"Failed on {' or '.join(options.fail_on)}: {', '.join(failed)}", file=sys.stderr)
    if blind := untested(chapters) if options.fail_on else []:
        print(
            f"Failed, since no change could be tested in: {', '.join(blind)}. A test needs eight groups that "
            "vary. Use --profile standard, or larger sizes.",
            file=sys.stderr,
        )
    return int(bool(failed or blind))


def _publish(options: argparse.Namespace) -> int:
    """Copy a standard or paper run into notebooks/ and book/findings/."""
    require_extra("book", "nbformat")
    from agentmodels.book._site.publish import link, publish

    if options.links:
        home = link()
        print(f"The notebooks point to {home.url}" if home else _NO_ADDRESS)
    if options.report:
        from agentmodels.book._site.publish_reports import publish_reports

        print(f"Published reports on {', '.join(publish_reports(options.report))}")
    if options.chapters or not (options.report or options.links):
        print(f"Published {', '.join(publish(options.chapters, options.out))}")
    return 0


def _outdated(options: argparse.Namespace) -> int:
    """List the published results whose notebook's code has changed since they were made."""
    from agentmodels.book._site.outdated import outdated

    print("\n".join(outdated(options.chapters)) or "Nothing is outdated.")
    return 0


def _lab(options: argparse.Namespace) -> int:
    """Open your own copies of the notebooks in JupyterLab. Your edits are kept from one start to the next."""
    require_extra("lab", "jupyterlab")
    from agentmodels.book._runner.copies import make_copies

    for note in make_copies(
        options.folder, [] if options.fresh is None else select(options.fresh, with_try_it=True)
    ):
        print(note, flush=True)
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", str(options.folder.resolve())])


def _cache(options: argparse.Namespace) -> int:
    """Show the cache's place and its size by kind, or trim it."""
    from agentmodels._cache_upkeep import entries, parse_size, size_text, trim

    limit = None if options.trim is None else parse_size(options.trim)
    if limit is not None:
        removed = trim(limit)
        print(f"Freed {size_text(sum(entry.size for entry in removed))} in {len(removed):,} files.")
    sizes = Counter[str]()
    for entry in entries():
        sizes[entry.kind] += entry.size
    print(f"The cache is {cache_root()}")
    for kind, size in [*sizes.most_common(), ("in all", sizes.total())]:
        print(f"{size_text(size):>10}  {kind}")
    if limit is not None and sizes.total() > limit:
        print("The rest was used within the last hour, and a running build may still need it.")
    print("Pretrained models are in Hugging Face's own cache, which `hf cache` manages.")
    return 0


def _list(_: argparse.Namespace) -> int:
    """Show the chapters and their parameters."""
    for chapter in select():
        print(f"{chapter.name}: {chapter.title}\n  parameters: {', '.join(chapter.parameters)}")
    return 0


def _data(options: argparse.Namespace) -> int:
    """Show the data sets, their terms and where they are. Named ones are downloaded and checked."""
    for name in options.datasets or (registry() if options.download else []):
        published_files(name)
    for name, entry in registry().items():
        if not options.datasets or name in options.datasets:
            print(f"{name}: {entry['title']} [{whereabouts(name)}]\n  {entry['credit']}\n  {entry['terms']}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentmodels", description="Run and render the agentmodels book.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=version("agentmodels"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    working = (_report, _build, _run, _render, _sweep, _compare, _export, _estimate, _lab)
    for action in (*working, _list, _data, _cache, _publish, _outdated):
        command = commands.add_parser(
            action.__name__.lstrip("_"), help=action.__doc__, description=action.__doc__, allow_abbrev=False
        )
        command.set_defaults(action=action)
        add = command.add_argument
        if action is _report:
            add("models", nargs="+", metavar="[NAME=]MODEL",
                help="as for --model, a pattern of folders, or an earlier report's JSON")  # fmt: skip
            add("--out", type=Path, metavar="FILE.html", help="default: report-NAME.html")
        if action is _export:
            add("names", nargs="*", metavar="NAME", help="a set of stimuli or its chapter; by default all")
            add("--out", type=Path, default=Path("stimuli"), metavar="DIR", help="default: stimuli")
        if action is _compare:
            add("old", type=Path, metavar="OLD_DIR", help="the --out folder of one run")
            add("new", type=Path, metavar="NEW_DIR", help="and of the run to compare with it")
            add("--fail-on", action="append", default=[], choices=("verdict", "shift"),
                help="exit with 1 if a verdict changes, or a finding moves; may be given twice")  # fmt: skip
        if action in (_build, _run, _compare, _estimate, _publish, _outdated):
            add("chapters", nargs="*", metavar="CHAPTER", help="by name; all of them if none is given")
        if action in (_build, _run, _estimate):
            add("--model", metavar="ID[@REVISION]|FOLDER", help="a causal model or LoRA adapter to use")
        if action in (_build, _run):
            add("--seed", type=int, default=0, help="default: 0")
        if action is _sweep:
            add("chapters", nargs="*", metavar="CHAPTER[:FINDING]", help="a chapter stops after that finding")
            add("--model", action="append", default=[], metavar="[NAME=]ID_OR_FOLDER",
                help="once for each model, or a pattern of folders such as 'run/checkpoint-*'")  # fmt: skip
            add("--seed", action="append", type=int, help="once for each seed (default: 0)")
        if action in (_sweep, _report):
            add("--ray", metavar="ADDRESS", help="a Ray cluster to run on, such as auto or HOST:6379")
            add("--gpus", type=float, help="for each run on the cluster (default: 1 if it has any)")
            add("--cpus", type=int, help="for each run on the cluster (default: up to 4)")
        if action in (_build, _run, _sweep):
            add("--profile", choices=PROFILES, default="quick", help="how much work to do (default: quick)")
            add("--force", action="store_true", help="run the paper profile on a CPU")
        if action in (_build, _run, _sweep, _report):
            add("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps (default: auto)")
            add("--data", choices=DATA_MODES, default="auto", help="auto uses stand-ins if downloads fail")
        if action is _report:
            add("--precision", choices=PRECISIONS, help="of the model's weights (default: by its size)")
        if action in (_build, _run, _sweep, _estimate):
            add("--precision", choices=PRECISIONS, help="of the model's weights (default: by profile)")
            add("-p", dest="parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"),
                help="set a notebook parameter; `agentmodels list` shows them")  # fmt: skip
        if action in (_build, _run, _render, _sweep, _publish):
            add(
                "--out",
                type=Path,
                default=Path("_build"),
                metavar="DIR",
                help="the run's folder (default: _build)",
            )
        if action in (_build, _render, _sweep):
            add("--strict", action="store_true", help="treat Sphinx warnings as errors")
        if action is _publish:
            add("--report", action="append", type=Path, metavar="FILE.json", help="add it to those published")
            add("--links", action="store_true", help="point the Colab badges at the repository")
        if action is _lab:
            add("--folder", type=Path, default=Path("my-notebooks"), help="default: my-notebooks")
            add(
                "--fresh",
                nargs="*",
                metavar="CHAPTER",
                help="copy these again, or all; the old ones are kept",
            )
        if action is _cache:
            add(
                "--trim", metavar="SIZE", help="drop what was least recently used, down to a size such as 2GB"
            )
        if action is _data:
            add("datasets", nargs="*", metavar="NAME")
            add("--download", action="store_true", help="download all of them")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    # A pipe may not hold a name's letters, and a crash there would pass for a failed comparison.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(arguments)
    try:
        sys.exit(options.action(options))
    except (AgentModelsError, OSError) as error:
        print(
            f"Error: {error if isinstance(error, AgentModelsError) else no_room(error) or error}",
            file=sys.stderr,
        )
        sys.exit(2)
    except KeyboardInterrupt:
        print("\nInterrupted. Finished work is cached, so a new run resumes.", file=sys.stderr)
        sys.exit(130)
