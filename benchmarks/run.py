"""`make bench`: prints each section as Markdown, with every target met or missed. Exits with 1 unless all are met.

docs/performance.md has the method.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the peers too

import argparse
import sys
import time
from importlib.metadata import version
from pathlib import Path

from commands import commands, memory, start, training
from files import files
from frames import pose, trees
from matrix import matrix, portable
from race import CORES, ROOT, CannotRun, Options, on_cores
from report import Report, write_section
from shares import shares, stages
from walking import walk

PAGE = ROOT / "docs" / "performance.md"
#: The sections that the page shows. The others are only printed.
ON_PAGE = "machine", "pose", "shares", "walk", "start"


def machine(options: Options, report: Report) -> None:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    facts = {name.strip(): value.strip() for name, _, value in lines}
    vectors = [flag for flag in ("avx2", "avx512f", "avx512_vnni") if flag in facts.get("flags", "").split()]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "grpcio"))
    frames = options.frames()
    report.say(
        f"{len(CORES)} cores of {facts.get('model name', os.uname().machine)} ({', '.join(vectors) or 'no AVX2'}); "
        f"Python {sys.version.split()[0]}, {libraries}. The clip is `{Path(options.source).name}`: "
        f"{len(frames)} frames of {frames[0].camera.width}x{frames[0].camera.height}."
    )


USUAL = machine, pose, shares, walk, trees, stages, matrix, portable, files, start, commands, memory
SECTIONS = {section.__name__: section for section in (*USUAL, training)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all but training")
    parser.add_argument("--clip", type=Path, help="a real clip folder, with color/ for MediaPipe; by default the demo")
    parser.add_argument("--quick", action="store_true", help="shorter races, and of the matrix only what has a target")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine: time races by CPU time")
    parser.add_argument("--write", action="store_true", help=f"also put the main results in docs/{PAGE.name}")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if arguments.write and (arguments.quick or arguments.cpu_time or not arguments.clip):
        parser.error("--write is for a full run by the wall clock, with --clip")
    if arguments.clip and not arguments.clip.is_dir():
        parser.error(f"{arguments.clip} is not a folder")
    options = Options(arguments.clip, arguments.quick, time.process_time if arguments.cpu_time else time.perf_counter)
    unmet = []
    for name in arguments.sections or [section.__name__ for section in USUAL]:
        report, started = Report(), time.perf_counter()
        try:
            with on_cores(1):
                SECTIONS[name](options, report)
        except CannotRun as why:
            report.say(report.unmeasured(str(why)))
        print(f"## {name} ({time.perf_counter() - started:.0f} s)\n\n{report}\n", flush=True)
        if arguments.write and name in ON_PAGE:
            write_section(PAGE, name, str(report))
        if not all(report.verdicts):
            unmet.append(name)
    sys.exit(f"Targets missed or not measured in: {', '.join(unmet)}" if unmet else 0)


if __name__ == "__main__":
    main()
