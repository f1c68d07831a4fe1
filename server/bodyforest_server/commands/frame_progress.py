"""A progress bar over a source's frames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from bodyforest.sources import Source


@contextmanager
def frame_progress(source: Source, *, shown: bool = True) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each frame. The bar is drawn on standard error, and only on a terminal."""
    console = Console(stderr=True)
    if not (shown and console.is_interactive):
        yield lambda: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    progress = Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4)
    task = progress.add_task(source.name + (" (Ctrl-C finishes)" if source.live else ""), total=source.frame_count)
    progress.start()
    try:
        yield lambda: progress.advance(task)
    finally:
        with suppress(OSError):  # the terminal was closed, which must not cost the take
            progress.stop()
