"""Prints timelines. Text from users is never read as markup."""

from collections import defaultdict
from itertools import chain

from rich.console import Console
from rich.table import Table
from rich.text import Text

from stallwatch_cli.views.categories import category_shares, heading, shares_text, strip
from stallwatch_cli.views.printing import indented, new_console, places, say, text, verdict_lines
from stallwatch_collector.model.answers.jobs import JobStory
from stallwatch_collector.model.answers.timelines import Episode, Timeline, Timelines
from stallwatch_collector.model.answers.workloads import (
    RankName,
    StragglerSummary,
    WorkloadOverview,
)
from stallwatch_collector.model.cause_wording import describe_line, describe_wait
from stallwatch_collector.model.figures import count, listing
from stallwatch_collector.model.verdict_wording import where, with_activity
from stallwatch_proto.units import format_duration

_EPISODES_SHOWN = 10
_TIMELINES_SHOWN = 24
_FRAMES_SHOWN = 6
_ALIKE_PERCENT = 10
_STRIP_CELLS = 60


def print_timelines(answer: Timelines, *, everything: bool) -> None:
    console = new_console()
    cut = "; only the end of the period fits in one answer" if answer.truncated else ""
    console.print(f"{answer.since} to {answer.until}{cut}", style="dim")
    if any("synthetic" in item.origins for item in answer.items) or any(
        workload.synthetic for workload in answer.workloads
    ):
        console.print("Synthetic data.", style="yellow")
    if not answer.items:
        console.print(
            "This period is too old for a timeline; only its totals are kept.", style="dim"
        )
    workloads = answer.workloads if everything else answer.workloads[:_TIMELINES_SHOWN]
    for workload in workloads:
        console.print()
        _print_workload(console, workload)
    if left_out := len(answer.workloads) - len(workloads):
        console.print(f"\n{left_out} more workloads: name one with --workload, or pass --all.")
    groups = [[item] for item in answer.items] if everything else _folded(answer.items)
    for alike in groups if everything else groups[:_TIMELINES_SHOWN]:
        console.print()
        _print_timeline(console, alike, everything)
    if not everything and (left_out := sum(map(len, groups[_TIMELINES_SHOWN:]))):
        console.print(f"\n{left_out} more: narrow it with --node or --gpu, or pass --all.")


def _folded(items: list[Timeline]) -> list[list[Timeline]]:
    """GPUs say the same if they end alike and spent about the same time in each category."""
    groups: dict[object, list[list[Timeline]]] = defaultdict(list)
    for item in items:
        last, shares = item.episodes[-1], category_shares(item.episodes)
        holders = frozenset(name for episode in item.episodes for name in episode.workloads)
        findings = frozenset(finding.kind for finding in item.findings)
        ending = last.category, last.advice, *where(last.code)
        candidates = groups[item.cluster, item.gpu_model, holders, findings, ending]
        for alike in candidates:
            theirs = category_shares(alike[0].episodes)
            if ((shares - theirs) + (theirs - shares)).total() <= 2 * _ALIKE_PERCENT:
                alike.append(item)
                break
        else:
            candidates.append([item])
    place = {id(item): number for number, item in enumerate(items)}
    return sorted(chain(*groups.values()), key=lambda alike: place[id(alike[0])])


def _reasons(verdict: Episode | StragglerSummary | WorkloadOverview) -> list[Text]:
    evidence = verdict.evidence
    lines = evidence if isinstance(verdict, StragglerSummary) else with_activity(evidence, verdict)
    return verdict_lines(lines, verdict.code, verdict.advice, verdict.fix)


def _print_workload(console: Console, workload: WorkloadOverview) -> None:
    say(console, [f"{workload.owner}/{workload.name}: {workload.summary}"], "bold")
    if not workload.ranks or (workload.gpus > 1 and (workload.code or workload.fix)):
        console.print(heading(workload.category, workload.confidence))
        indented(console, _reasons(workload))
        if len(workload.waits) > 1:
            indented(
                console,
                [text(f"In all: {'; '.join(map(describe_wait, workload.waits[:3]))}", "dim")],
            )
    print_ranks_in_trouble(console, workload)


def print_ranks_in_trouble(console: Console, of: WorkloadOverview | JobStory) -> None:
    for straggler in of.stragglers:
        name = f"{_rank(straggler)} ({straggler.instance})"
        lasted = text(f"Straggler: {name}, for {format_duration(straggler.seconds)}:")
        console.print(lasted, heading(straggler.category, straggler.confidence))
        indented(console, _reasons(straggler))
    for group in of.hang_stacks:
        ranks = f"{count(len(group.ranks), 'rank')} ({listing([*map(_rank, group.ranks)], 3)})"
        say(console, [f"Hung{', unlike the rest' * group.lead}: {ranks}"], "yellow")
        indented(console, (text(describe_line(frame)) for frame in group.stack[:_FRAMES_SHOWN]))


def _rank(rank: RankName) -> str:
    return f"{rank.node} GPU {rank.gpu_index}"


def _title(alike: list[Timeline]) -> str:
    first = alike[0]
    if len(alike) == 1:
        what = f"GPU {first.gpu_index}  {first.gpu_model}  {first.gpu}" if first.gpu else "host"
        return f"{first.cluster}/{first.node}  {what}"
    if not first.gpu:
        return f"{count(len(alike), 'host')} alike: {listing([each.node for each in alike])}"
    where = places((each.node, each.gpu_index) for each in alike)
    return f"{len(alike)} × {first.gpu_model} alike: {listing(where)}"


def _print_timeline(console: Console, alike: list[Timeline], everything: bool) -> None:
    item, episodes = alike[0], alike[0].episodes
    say(console, [_title(alike)], "bold")
    if console.color_system:
        console.print(strip(episodes, _STRIP_CELLS))
    console.print(shares_text(category_shares(episodes)))

    shown = episodes
    if not everything and len(episodes) > _EPISODES_SHOWN:
        longest = sorted(episodes[:-1], key=lambda e: -e.seconds)[: _EPISODES_SHOWN - 1]
        shown = [episode for episode in episodes[:-1] if episode in longest] + episodes[-1:]
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True, style="dim")
    table.add_column(no_wrap=True, justify="right")
    table.add_column(overflow="fold")
    for episode in shown:
        title = heading(episode.category, episode.confidence)
        if episode.workloads:
            title.append(text(f"  {', '.join(episode.workloads)}"))
        body = Text("\n").join([title, *_reasons(episode)])
        table.add_row(episode.start, format_duration(episode.seconds), body)
    console.print(table)
    if len(shown) < len(episodes):
        console.print(
            f"The latest and the longest of {len(episodes)} changes; --all shows every one.",
            style="dim",
        )
    findings = (f"Finding: {f.kind}: {f.detail} (last at {f.last_seen})" for f in item.findings)
    say(console, findings, "yellow")
