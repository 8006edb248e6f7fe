import os
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import command_line, commands, library, review, screen, undo  # noqa: F401
from tests.benchmarks.harness import BENCHMARKS


def main(wanted):
    print("| Measure | Sizes | Small | Large |\n|---|---|---|---|")
    for benchmark, sizes, unit in BENCHMARKS:
        if wanted and benchmark.__name__ not in wanted:
            continue
        results = []
        for size in sizes:
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["TUI_AGENT_HOME"] = str(Path(scratch, "home"))
                (root := Path(scratch, "project")).mkdir()
                results.append(dict(benchmark(root, size)))
        for measure in results[0]:
            figures = (f"{each[measure]:,.{0 if each[measure] >= 10 else 1}f}" for each in results)
            print(
                f"| {measure} | {sizes[0]:,} and {sizes[1]:,} {unit} | {' | '.join(figures)} |",
                flush=True,
            )


main(sys.argv[1:])
