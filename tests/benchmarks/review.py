"""The review's first screen, and blame."""

import random

from tests.benchmarks.harness import benchmark, milliseconds, real_sources, source_tree
from tests.benchmarks.screen import app
from tests.support.project import Project, save
from tui_agent.history.log.authors import authors_of


@benchmark(200, 2000, "changed files")
def review(root, files):
    source_tree(root, files)
    with Project(root) as project:
        project.turn()
        project.shell("find . -name '*.py' | xargs sed -i -e '3s/^/# CHANGED /' -e '$s/$/ end/'")
        added = sum(effect.added for effect in project.last_call().file_effects)
        project.conversation.release()
    with app(root, "--continue") as terminal:
        for name in ("first", "again"):
            terminal.time("/diff ", "/diff")
            terminal.rest()
            yield f"Review, first screen, {name} (ms)", terminal.time("\r", "CHANGED")
            if name == "first":
                yield "Review, all totals (ms)", terminal.time("", f"+{added:,}")
            terminal.rest()
            terminal.send("\x1b")
            terminal.rest()


@benchmark(100, 1000, "edits")
def blame(root, edits):
    """Of a real file of about 500 lines, a few lines at a time."""
    source = next(file for file in real_sources() if 18_000 < file.stat().st_size < 22_000)
    lines, rng = source.read_text().splitlines(keepends=True), random.Random(0)
    save(root, "module.py", "".join(lines))
    with Project(root) as project:
        for number in range(edits):
            if number % 5 == 0:
                project.turn()
            at = rng.randrange(len(lines))
            lines[at : at + 2] = [f"value = {number}\n", f"other = {number}\n"]
            project.write("module.py", "".join(lines))
        data = (root / "module.py").read_bytes()
        yield "Blame (ms)", milliseconds(lambda: authors_of(project.store, "module.py", data), 5)
