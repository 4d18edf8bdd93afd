"""Prints jobs: a list, one's story, its short summary, and two side by side."""

from collections import defaultdict

from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from stallwatch_cli.views.categories import heading, letter, percentages
from stallwatch_cli.views.printing import (
    draw,
    indented,
    new_console,
    places,
    say,
    text,
    verdict_lines,
)
from stallwatch_cli.views.timeline import print_ranks_in_trouble
from stallwatch_collector.model.answers.jobs import (
    HeldTime,
    JobList,
    JobStory,
    RankTimeline,
    Side,
    SideBySide,
)
from stallwatch_collector.model.answers.prices import PricingBasis
from stallwatch_collector.model.answers.timelines import Episode
from stallwatch_collector.model.cause_wording import describe_wait
from stallwatch_collector.model.figures import count, listing, money, percent, quantity
from stallwatch_collector.model.verdict_wording import without_busy
from stallwatch_collector.render import job_tables
from stallwatch_collector.render.table import moment
from stallwatch_proto.units import format_duration, parse_time_ms

_RANK_ROWS = 16
_CELLS = 48


def print_jobs(answer: JobList) -> None:
    console = new_console()
    if not answer.items:
        say(console, ["No job matches. Jobs are kept for as long as the collector's --keep-hours."])
        return
    draw(console, job_tables.jobs_table(answer))
    if answer.next:
        say(console, ["There are older ones: narrow the search, or raise --limit."], "dim")
    _print_basis(console, answer.items[0], answer.pricing)


def print_summary(job: JobStory) -> None:
    """A few plain lines, for the end of a job's log."""
    console = new_console()
    say(console, [f"stallwatch: {_title(job)}", job_tables.spending(job, job.currency)])
    reasons = "; ".join(map(describe_wait, job.waits[:1]))
    verdict = f"Mostly {job.category} ({job.confidence})" + (f": {reasons}" if reasons else "")
    say(console, (line.plain for line in verdict_lines([verdict], job.code, job.advice, job.fix)))
    say(console, [f"More: stallwatch explain {job.id}"])
    _print_basis(console, job, job.pricing)


def print_story(job: JobStory, *, everything: bool) -> None:
    console = new_console()
    say(console, [_title(job)], "bold")
    known_as = "Slurm job" if job.kind == "slurm" else job.kind
    labels = [f"{key}={value}" for key, value in job.labels.items()]
    about = [f"Job {job.id} in {job.cluster}", f"{known_as} {listing(job.instances, 3)}", *labels]
    say(console, [", ".join(about), job_tables.spending(job, job.currency), ""])
    _print_verdict(console, job)
    for other in job.fixes[:3]:
        if other.advice != job.advice and 3600 * other.lost_gpu_hours >= job.held_gpu_seconds / 100:
            worth = "" if other.lost_cost is None else f" ({money(other.lost_cost, job.currency)})"
            lost = (
                f"Also lost {quantity(other.lost_gpu_hours)} GPU-hours{worth} to {other.category}"
            )
            indented(console, verdict_lines([lost], [], other.advice, None))
    print_ranks_in_trouble(console, job)
    say(
        console,
        (
            f"Suspected hang: {h.node} GPU {h.gpu_index}, for {format_duration(h.seconds)}"
            for h in job.hangs[:4]
        ),
        "yellow",
    )
    console.print()
    _print_ranks(console, job, everything)
    _print_basis(console, job, job.pricing)


def print_side_by_side(answer: SideBySide) -> None:
    console = new_console()
    say(console, [answer.summary], "bold")
    draw(console, job_tables.side_by_side_table(answer))
    for side in answer.sides:
        console.print()
        say(console, [f"{side.title}, until {moment(side.until)} UTC"], "bold")
        _print_verdict(console, side)
    say(console, answer.notes, "yellow")
    _print_basis(console, answer.sides[0], answer.pricing)


def _title(job: JobStory) -> str:
    ran = f"{'has run' if job.running else 'ran'} for {format_duration(job_tables.seconds_of(job))}"
    gpus = count(len({(rank.node, rank.gpu_index) for rank in job.ranks}), "GPU")
    return f"{job.owner}/{job.name} {ran} on {gpus}, from {moment(job.start)} UTC"


def _print_verdict(console: Console, time: JobStory | Side) -> None:
    console.print(heading(time.category, time.confidence))
    indented(console, verdict_lines(without_busy(time.evidence), time.code, time.advice, time.fix))


def _print_basis(console: Console, time: HeldTime, pricing: PricingBasis) -> None:
    notes = ["Synthetic data." * time.synthetic, time.cost is not None and pricing.note]
    say(console, (note for note in notes if note), "yellow")


def _cells(episodes: list[Episode], start_ms: int, length_ms: float) -> tuple[str, ...]:
    """The category at the middle of each cell, on the job's own time axis."""
    cells = [""] * _CELLS
    for episode in episodes:
        since_ms = parse_time_ms(episode.start, 0) - start_ms
        first, end = (
            round(_CELLS * ms / length_ms) for ms in (since_ms, since_ms + 1000 * episode.seconds)
        )
        for at in range(max(first, 0), min(end, _CELLS)):
            cells[at] = episode.category
    return tuple(cells)


def _print_ranks(console: Console, job: JobStory, everything: bool) -> None:
    start_ms, length_ms = parse_time_ms(job.start, 0), 1000 * job_tables.seconds_of(job) or 1
    alike: dict[object, list[RankTimeline]] = defaultdict(list)
    cells = {id(rank): _cells(rank.episodes, start_ms, length_ms) for rank in job.ranks}
    for rank in job.ranks:
        alike[id(rank) if everything else cells[id(rank)]].append(rank)
    # The ranks that differ are the ones to look at.
    groups = list(alike.values()) if everything else sorted(alike.values(), key=len)[:_RANK_ROWS]
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(overflow="fold")
    grid.add_column(justify="right", no_wrap=True)
    grid.add_column(no_wrap=True)
    for ranks in groups:
        where = places((rank.node, rank.gpu_index) for rank in ranks)
        known = [rank.busy for rank in ranks if rank.busy is not None]
        busy = percent(sum(known) / len(known) if known else None)
        grid.add_row(text(listing(where, 2)), busy, Text().join(map(letter, cells[id(ranks[0])])))
    say(console, ["How busy each rank was, and its verdicts from start to end"], "bold")
    console.print(grid)
    if left_out := len(job.ranks) - sum(map(len, groups)):
        say(console, [f"And {count(left_out, 'more rank')}; --all shows every one."], "dim")
    shares = percentages(job.gpu_seconds_by_category).most_common()
    console.print(
        Text("  ").join(
            Text.assemble(letter(name), text(f" {name} {part}%")) for name, part in shares
        )
    )
