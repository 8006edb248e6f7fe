"""Each test runs a seeded slice, or everything with RELIABILITY=full."""

import os
import random

FULL = os.environ.get("RELIABILITY") == "full"


def sized(quick, full):
    return full if FULL else quick


def sliced(items, quick, seed):
    items = list(items)
    return items if FULL else sorted(random.Random(seed).sample(items, min(quick, len(items))))
