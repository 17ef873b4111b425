"""Recording the capture times of files that an earlier cbir indexed. It reads only their headers."""

from cbir.engine.segments.upkeep import Upkeep
from cbir.engine.snapshot.dates import taken_of
from cbir.parallel import stream

_AT_ONCE = 8192  # files in a commit


def record_capture_times(upkeep: Upkeep) -> None:
    with upkeep.store.reading() as catalogue:
        undated = catalogue.undated()
    for first in range(0, len(undated), _AT_ONCE):
        some = undated[first : first + _AT_ONCE]
        times = zip(some, stream(taken_of, some, upkeep.workers), strict=True)
        if read := {record.id: taken for record, taken in times if taken is not None}:
            with upkeep.writer.commit() as changes:
                changes.note_taken(read)
        upkeep.report("Reading capture times", first + len(some), len(undated))
