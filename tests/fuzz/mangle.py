"""Seeded damage to well-formed input."""

BITS = (
    *"\"'`\\=,:[]{}<>@&*_~#|!()-+.e019 \t\n\r\0\x1b\u201c\u201d\u2018\u2019\ufeff\u2028\u0130\u0663\U0001f600",
    *("```", "~~~", "\r\n", "null", "NaN", "1e999", "\\u", "\\ud83d", "<!here>", "@channel", "<@U1>", "&lt;"),
    *("9" * 5000, "[" * 2000),
)
ODD = (None, True, 0, -1, 1.5, 10**30, "", " ", "\0", "\ud83d", "<!channel>", "x" * 5000)
ODD += ([], {}, [None], [[]], [{}], {"": None}, {"\ud83d": "\ud83d"})


def text(chance, sample):
    for _ in range(chance.randint(1, 5)):
        at = chance.randint(0, len(sample))
        end = at + chance.choice((0, 0, 1, 5))
        sample = sample[:at] + chance.choice(("", sample[at:end] * 3, *chance.sample(BITS, 4))) + sample[end:]
    return sample


def value(chance, sample):
    """One place in a JSON value is dropped, garbled or given another type."""
    if isinstance(sample, dict | list) and sample and chance.random() < 0.9:
        copy = sample.copy()
        key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        if chance.random() < 0.15:
            del copy[key]
        else:
            copy[key] = value(chance, copy[key])
        return copy
    return text(chance, sample) if isinstance(sample, str) and chance.random() < 0.4 else chance.choice(ODD)
