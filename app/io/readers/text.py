"""Encoding detection, and decoding of a file into blocks of complete lines."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from chardet import UniversalDetector

from app.io.report import ImportValidationError

BLOCK_SIZE = 2**21  # characters
_CANDIDATE_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 cp1252 cp1251 gb18030 cp932 cp949"

type TextBlocks = Iterator[tuple[str, float]]  # (block, fraction of the file read so far)


def detect_encoding(path: Path) -> str:
    """Detect the encoding from the start of the file and from its non-ASCII parts.

    The detector examines only the first 200 kB that it receives, and a table is mostly ASCII, so
    chunks that contain no part of a non-ASCII character are skipped.
    """
    detector = UniversalDetector(include_encodings=_CANDIDATE_ENCODINGS.split(), compat_names=False)
    with path.open("rb") as file:
        detector.feed(previous_chunk := file.read(128))
        while chunk := file.read(128):
            if not chunk.isascii() or previous_chunk[-1] > 127:
                detector.feed(chunk)
            previous_chunk = chunk
    return (detector.close()["encoding"] or "ascii").replace("ascii", "utf-8")


def read_blocks(path: Path, encoding: str, max_line_length: int | None) -> TextBlocks:
    """Yield decoded blocks with line ends normalised to \\n, without the final one.

    If `max_line_length` is None, a block may end in the middle of a line.
    """
    file_size = path.stat().st_size
    with path.open("rb") as binary_file, io.TextIOWrapper(binary_file, encoding) as file:
        try:
            for index, block in enumerate(iter(partial(file.read, BLOCK_SIZE), "")):
                rest_of_line = file.readline(max_line_length or 0)
                if len(rest_of_line) == max_line_length:
                    raise ImportValidationError(
                        f"A line is longer than {max_line_length:,} characters."
                    )
                text = (block if index else block.removeprefix("\ufeff")) + rest_of_line
                yield text.removesuffix("\n"), binary_file.tell() / file_size
        except UnicodeError as error:
            raise ImportValidationError(
                f"It is not all {encoding} ({error}). Name its encoding with --encoding."
            ) from None
