"""Shows progress on standard error: a bar in a terminal, plain lines elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


class Display:
    def __init__(self, shown: bool) -> None:
        self.console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)

    def say(self, line: str) -> None:
        self.console.print(line, soft_wrap=True, emoji=False)

    @contextmanager
    def stage(self, title: str) -> Iterator[Callable[[float, str], None]]:
        """Gives a function to call with the share done and a short status."""
        columns = TextColumn(title), BarColumn(24), TaskProgressColumn(), TimeElapsedColumn()
        status_column = TextColumn("{task.description}", markup=False)
        is_live = self.console.is_terminal and not self.console.quiet
        tenths_said = 0
        with Progress(*columns, status_column, console=self.console, disable=not is_live) as bar:
            task = bar.add_task("", total=1.0)

            def update(share: float, status: str) -> None:
                nonlocal tenths_said
                bar.update(task, completed=share, description=status or None)
                if not is_live and int(10 * share) > tenths_said:
                    tenths_said = int(10 * share)
                    self.say(f"{title} {share:4.0%}  {status}".rstrip())

            yield update
            update(1.0, "")
