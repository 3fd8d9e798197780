"""Compare what a release answered with what hopdiff answers today."""


def shortfalls(released, today, place=""):
    """Where `today` fails a program that was written against `released`. Keys may be added."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            if key in today:
                yield from shortfalls(value, today[key], f"{place}/{key}")
            else:
                yield f"{place}/{key} is gone"
    elif place.endswith("/required") and released is True:
        return  # What had to be given may become optional.
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from shortfalls(*pair, f"{place}/{index}")
    elif released != today or type(released) is not type(today):
        yield f"{place} was {released!r}, and is {today!r}"
