"""`steppe simulate -trace`: the progress and the figures of a replay."""

import sys
from collections.abc import Callable
from pathlib import Path

from steppe_cli.output.progress import bar
from steppe_cli.output.terminal import echo, echo_stderr, heading, show_json, table
from steppe_cli.output.units import format_duration, pluralize
from steppe_server.offline.trace import OMISSIONS, Figures, NamespacePer, TraceReport, replay_trace


def _wait(seconds: float) -> str:
    return format_duration(round(seconds))


_ROWS: dict[str, Callable[[Figures], str]] = {
    "Jobs": lambda each: str(each.jobs),
    "Mean wait": lambda each: _wait(each.mean_wait),
    "Median wait": lambda each: _wait(each.median_wait),
    "95th percentile wait": lambda each: _wait(each.p95_wait),
    "Longest wait": lambda each: _wait(each.longest_wait),
    "Mean bounded slowdown": lambda each: f"{each.mean_bounded_slowdown:.1f}",
    "Utilisation": lambda each: f"{each.utilisation:.1%}",
}


class _Progress:
    """One line that is redrawn on a terminal, and elsewhere a line for each tenth."""

    def __init__(self) -> None:
        self._is_live = sys.stderr.isatty()
        self._steps = 1000 if self._is_live else 10
        self._shown = -1

    def __call__(self, done: int, total: int) -> None:
        step = done * self._steps // total
        if step == self._shown:
            return
        self._shown = step
        text = f"Replayed {done} of {pluralize(total, 'job')}"
        if self._is_live:
            end = "\n" if done == total else ""
            print(f"\r{bar(done, total)}{text}", end=end, file=sys.stderr, flush=True)
        else:
            echo_stderr(text)


def show_replay(
    trace: str,
    processors: int | None,
    processors_per_node: int,
    namespace_per: NamespacePer | None,
    as_json: bool,
) -> None:
    report = replay_trace(Path(trace), _Progress(), processors, processors_per_node, namespace_per)
    if as_json:
        show_json(_as_json(report))
    else:
        _show(report)


def _as_json(report: TraceReport) -> dict[str, object]:
    return {
        **_figures_as_json(report.replayed),
        "Processors": report.machine.processors,
        "Nodes": report.machine.nodes,
        "JobsWithoutLimit": report.without_limit,
        "JobsCutAtLimit": report.cut_at_limit,
        "LeftOut": {why.title().replace("_", ""): report.left_out.get(why, 0) for why in OMISSIONS},
        "Recorded": _figures_as_json(report.recorded) if report.recorded else None,
    }


def _figures_as_json(figures: Figures) -> dict[str, object]:
    return {
        "Jobs": figures.jobs,
        "MeanWaitSeconds": figures.mean_wait,
        "MedianWaitSeconds": figures.median_wait,
        "P95WaitSeconds": figures.p95_wait,
        "LongestWaitSeconds": figures.longest_wait,
        "MeanBoundedSlowdown": figures.mean_bounded_slowdown,
        "Utilisation": figures.utilisation,
    }


def _show(report: TraceReport) -> None:
    machine = report.machine
    echo(f"{pluralize(machine.nodes, 'node')} of {pluralize(machine.per_node, 'processor')}")
    echo()
    columns = {"Replayed": report.replayed}
    if report.recorded:
        columns["Recorded"] = report.recorded
    rows = ([name, *map(text_of, columns.values())] for name, text_of in _ROWS.items())
    table("|".join(["Figure", *columns]), rows)
    if report.without_limit or report.cut_at_limit:
        echo()
    if report.without_limit:
        echo(f"{pluralize(report.without_limit, 'job')} had no limit.")
    if report.cut_at_limit:
        echo(f"{pluralize(report.cut_at_limit, 'job')} ended at the limit, sooner than in the log.")
    if report.left_out:
        heading("Left Out")
        counts = report.left_out
        table("Lines|Reason", ([counts[why], OMISSIONS[why]] for why in OMISSIONS if why in counts))
