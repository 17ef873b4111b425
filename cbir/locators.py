"""Where in its file a picture is."""

import math
from typing import NamedTuple


class Locator(NamedTuple):
    """A page, a time or, in a file that holds one picture, neither."""

    page: int | None = None  # from 1
    seconds: float | None = None  # from the start of a video

    @property
    def order(self) -> float:
        return self.page or self.seconds or 0

    @property
    def label(self) -> str:
        """As in "page 2" or "at 1:05.4", or empty."""
        if self.seconds is not None:
            return f"at {clock(self.seconds)}"
        return f"page {self.page}" if self.page else ""

    def after(self, name: str) -> str:
        """As in "box7.pdf (page 2)"."""
        return f"{name} ({self.label})" if self.label else name


WHOLE = Locator()


def clock(seconds: float) -> str:
    """As a player shows a time, to a tenth of a second. It rounds up, or it could name the shot before a cut."""
    minutes, tenths = divmod(math.ceil(round(seconds * 10, 2)), 600)
    start = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{start}:{tenths / 10:04.1f}"
