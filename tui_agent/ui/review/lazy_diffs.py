"""Diffs that are not even listed until the diff view's thread asks for them."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import overload

from tui_agent.history.file_diff import FileDiff


class LazyDiffs(Sequence[FileDiff]):
    def __init__(self, make: Callable[[], Sequence[FileDiff]]) -> None:
        self._made = cache(make)

    def __len__(self) -> int:
        return len(self._made())

    @overload
    def __getitem__(self, index: int) -> FileDiff: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[FileDiff]: ...
    def __getitem__(self, index: int | slice) -> FileDiff | Sequence[FileDiff]:
        return self._made()[index]
