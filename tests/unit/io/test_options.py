"""Validation and help text of the import options."""

import pytest

from app.io.option_help import READ_OPTION_HELP
from app.io.options import ReadOptions


def test_every_read_option_has_help_text():
    assert list(READ_OPTION_HELP) == list(ReadOptions.model_fields)


@pytest.mark.parametrize("scale", ["0:1e300", "1:1.0000001", "nan:5", "5:1"])
def test_scale_option_enforces_api_limits(scale):
    with pytest.raises(ValueError, match="a scale"):
        ReadOptions(scale=scale)
