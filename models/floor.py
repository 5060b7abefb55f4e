"""The fewest patients that anything in a model or a report rests on, unless a setting says otherwise."""

COUNT_FLOOR = 11
