"""Parses standard five-field crontab expressions."""

import re
from datetime import datetime

from cronsim import CronSim, CronSimError

# cronsim does not support the nicknames of crontab(5).
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def get_next_run_time(expression: str, after: datetime) -> datetime:
    """Return the first matching time later than `after`.

    Raises ValueError if `expression` is malformed or matches no date.
    """
    fields = expression.strip().lower()
    fields = NICKNAMES.get(fields, fields)
    if len(fields.split()) != 5:
        raise ValueError(
            "expected five fields (minute, hour, day of month, month, day of week), "
            "or a name such as @daily"
        )
    fields = re.sub(r"(?<!sun)(?<!0)-sun", "-7", fields)  # `fri-sun` runs to the end of the week
    try:
        return next(CronSim(fields, after))
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None
    except StopIteration:
        raise ValueError("no date matches it") from None
