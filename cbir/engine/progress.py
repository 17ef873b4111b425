"""Telling the caller how far a long job is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

Reporter: TypeAlias = Callable[[str, int, int | None], None]  # stage, done, total if known
Progress: TypeAlias = bool | Reporter | None


@contextmanager
def reporting(progress: Progress) -> Iterator[Reporter]:
    """Yield the caller's own function, bars on standard error for `True`, or silence."""
    if not isinstance(progress, bool) and progress is not None:
        yield progress
    elif progress:
        bars, tasks = _bars(), {}

        def report(stage: str, done: int, total: int | None) -> None:
            if stage not in tasks:
                bars.start()  # not before there is work, so that an early error stands alone
                tasks[stage] = bars.add_task(stage, total=total)
            elif not done:
                bars.reset(tasks[stage], total=total)
            bars.update(tasks[stage], completed=done, total=total)

        try:
            yield report
        finally:
            if tasks:
                bars.stop()
    else:
        yield lambda stage, done, total: None


def _bars() -> Any:
    from rich import progress
    from rich.console import Console
    from rich.text import Text

    class Rate(progress.ProgressColumn):
        def render(self, task: progress.Task) -> Text:
            return Text(f"{task.completed / task.elapsed:.1f}/s" if task.elapsed and task.total != 1 else "")

    return progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        Rate(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=4,
    )
