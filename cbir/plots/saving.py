"""Writing a figure without ever overwriting someone's own file."""

import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbir.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARK = "cbir result plot"  # in a file's metadata, where it shows that the file may be replaced
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"metadata": {"Software": MARK}},
    ".jpg": {"pil_kwargs": {"comment": MARK}},
    ".jpeg": {"pil_kwargs": {"comment": MARK}},
    ".pdf": {"metadata": {"Creator": MARK}},
    ".svg": {"metadata": {"Creator": MARK}},
}


def check_target(file: Path) -> None:
    """Refuse a file that cannot take a plot, before any work is done for it."""
    if file.suffix.lower() not in _SAVE_OPTIONS:
        raise InputError(f"cannot write a plot named {file}; end the name in one of {', '.join(_SAVE_OPTIONS)}")
    check_replaceable(file)


def check_replaceable(file: Path) -> None:
    """Refuse a name that cannot be written, and any existing file but an earlier plot: it may be someone's photo."""
    if not file.parent.is_dir():
        raise InputError(f"cannot write {file}: the folder {file.parent} does not exist")
    if file.exists() and file.stat().st_size and not (file.is_file() and MARK.encode() in file.read_bytes()):
        raise InputError(f"{file} exists and is not a plot made by cbir; choose another name")


def save(figure: "Figure", file: Path) -> None:
    check_target(file)
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(content, format=file.suffix[1:].lower(), dpi=110, **_SAVE_OPTIONS[file.suffix.lower()])
    file.write_bytes(content.getvalue())
