"""Column parsers: number formats, and the resolution of ambiguous formats from a whole column."""

from collections.abc import Callable, Iterable
from functools import cached_property

import polars as pl

from app.io.options import DecimalMark
from app.io.report import ImportValidationError

type Parser = Callable[[pl.Series], pl.Series]  # returns null where a text cannot be parsed
type ColumnScan = Callable[[], Iterable[tuple[pl.Series, pl.Series]]]  # batches of (lines, texts)

CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|Rs\.?"


class DisambiguatingParser:
    """A parser for a column that has one of two formats.

    Most texts parse in one format only, or give the same value in both. The first ambiguous text,
    such as 01/02/2024, triggers a scan of the whole column for texts that only one format parses.
    If there are none, the first format is used if the ambiguous text contains `default_marker`.
    Otherwise the error asks for `option` with one of the keys of `parsers`.
    """

    def __init__(
        self,
        parsers: dict[str, Parser],
        option: str,
        scan_column: ColumnScan,
        default_marker: str | None = None,
    ) -> None:
        self._parsers, self._option = parsers, option
        self._scan_column, self._default_marker = scan_column, default_marker

    def __call__(self, texts: pl.Series) -> pl.Series:
        first, second = (parse(texts) for parse in self._parsers.values())
        if (first != second).any():
            return self._resolved_parser(texts)
        return first.zip_with(first.is_not_null(), second)

    @cached_property
    def _resolved_parser(self) -> Parser:
        observed_formats: set[str] = set()
        first_ambiguous: tuple[int, str] | None = None
        for lines, texts in self._scan_column():
            first, second = (parse(texts) for parse in self._parsers.values())
            for name, values, other_values in zip(
                self._parsers, (first, second), (second, first), strict=True
            ):
                if (values.is_not_null() & other_values.is_null()).any():
                    observed_formats.add(name)
            if first_ambiguous is None and len(indices := (first != second).arg_true()):
                first_ambiguous = lines[indices[0]], texts[indices[0]]
        assert first_ambiguous is not None
        line, text = first_ambiguous
        if len(observed_formats) == 1:
            return self._parsers[observed_formats.pop()]
        if observed_formats:
            cause = "the column mixes both spellings"
        elif self._default_marker and self._default_marker in text:
            return next(iter(self._parsers.values()))
        else:
            cause = "nothing in its column tells which"
        choices = " or ".join(f"{self._option} {name}" for name in self._parsers)
        raise ImportValidationError(
            f"{text!r} on line {line} can be read in two ways, and {cause}. Give {choices}."
        )


def make_number_parser(
    decimal: DecimalMark | None, scan_column: ColumnScan, decimal_comma_likely: bool
) -> Parser:
    """Return a parser that uses `decimal`, or infers the decimal mark if that is None.

    Spreadsheets that write decimal commas also separate cells with semicolons, so in other files
    an ambiguous 1.234 defaults to a decimal point.
    """
    parsers = {"point": _make_decimal_parser(".", ","), "comma": _make_decimal_parser(",", ".")}
    if decimal:
        return parsers[decimal]
    default_marker = None if decimal_comma_likely else "."
    return DisambiguatingParser(parsers, "--decimal", scan_column, default_marker)


def normalize_numerals(texts: pl.Series) -> pl.Series:
    """Convert full-width digits, no-break spaces and Unicode or trailing minus signs to ASCII."""
    return texts.str.normalize("NFKC").str.replace("^\u2212(.+)|^([0-9.,]+)-$", "-$1$2")


def strip_currency(texts: pl.Series) -> pl.Series:
    """Remove a currency that precedes or follows a number: -$5 becomes -5, and 5 EUR becomes 5."""
    return texts.str.replace(rf"^([-(]?)(?:{CURRENCY})\s?(.)|([0-9])\s?(?:{CURRENCY})$", "$1$2$3")


def _make_decimal_parser(decimal_mark: str, group_separator: str) -> Parser:
    separators = f"[{group_separator} ']"
    integer_part = f"[1-9][0-9]{{0,2}}({separators}[0-9]{{3}})+|[0-9]*"
    pattern = f"^[+-]?({integer_part})([{decimal_mark}][0-9]*)?([eE][+-]?[0-9]+)?$"

    def parse_numbers(texts: pl.Series) -> pl.Series:
        texts = normalize_numerals(texts).str.replace(r"^\((.+)\)$", "-$1")  # accounting negatives
        canonical = texts.str.replace_all(separators, "").str.replace(",", ".", literal=True)
        numbers = canonical.cast(pl.Float64, strict=False)
        is_valid = (texts.str.contains(pattern) & numbers.is_finite()).fill_null(False)
        return numbers.set(~is_valid, None)

    return parse_numbers


def parse_distinct(parse: Parser, texts: pl.Series) -> pl.Series:
    """Return `parse(texts)`, parsing each distinct text once, which is far faster on repeats."""
    distinct = texts.drop_nulls().unique()
    return parse(distinct).gather(texts.cast(pl.Enum(distinct)).to_physical())
