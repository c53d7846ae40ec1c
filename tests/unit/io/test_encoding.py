"""Detection of a text file's encoding."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.io.readers.text import detect_encoding


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r", " "])
def test_encoding_is_detected_from_late_non_ascii_character(tmp_path, encoding, line_end):
    (tmp_path / "a").write_bytes((f"a,b{line_end}" * 300_000 + "José\n").encode(encoding))
    assert detect_encoding(tmp_path / "a") == encoding


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        *(("cp1252", "Rhône"), ("cp1251", "Война и мир"), ("gb18030", "春天的河")),
        *(("cp932", "東京タワーの地図"), ("utf-8", "é"), ("utf-16", "😀 Øre")),
    ],
)
@pytest.mark.parametrize(("rows", "interval"), [(4_000, 400), (40_000, 2_000), (40_000, 1)])
def test_encoding_detection_is_independent_of_ascii_fraction(
    tmp_path, encoding, title, rows, interval
):
    text = "".join(
        f"{index},{'Mug' if index % interval else title},home\n" for index in range(rows)
    )
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert detect_encoding(tmp_path / "a") == encoding


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_any_utf8_text_is_detected_as_utf8(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "sample.txt"
    path.write_bytes(text.encode())
    encoding = detect_encoding(path)
    assert encoding.startswith("utf-8") or (
        text.isascii() and text.encode().decode(encoding) == text
    )
