"""A peer's side of a race. Runs in the peer's own environment, which has no bodyforest.

The arguments are the job's folder and the name of a clock in `time`. The first line out describes the peer. Then each
line in asks for one pass over the job, and is answered with the seconds that each item took, as JSON.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

JOB = Path(sys.argv[1])

# Libraries print to standard output from C, so the answers keep it for themselves.
_answers = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)


def serve(description: str, work: Callable[[Any], object], items: Sequence[Any]) -> None:
    clock = getattr(time, sys.argv[2])
    print(json.dumps(description), file=_answers)
    for _ in sys.stdin:
        spans_s = []
        for item in items:
            start = clock()
            work(item)
            spans_s.append(clock() - start)
        print(json.dumps(spans_s), file=_answers)
