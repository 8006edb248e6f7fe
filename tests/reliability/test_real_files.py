"""Other people's files: read each, edit one line, undo, and compare the bytes every time."""

import importlib.util
import os
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.reliability.scenes import assert_sound
from tests.reliability.size import sliced
from tui_agent.text.decoding import TextFile, is_binary, mark_of

# The last is Python's own test suite, which keeps files in many encodings on purpose.
PACKAGES = ("pygments", "textual", "openai", "mypy", "hypothesis", "test")
FOLDER = "my проект 项目"
INSERTED = "EDITED"


def files_of(package):
    if (spec := importlib.util.find_spec(package)) is None:
        pytest.skip(f"{package} is not installed")
    top = Path(spec.submodule_search_locations[0])
    return top, sorted(p for p in top.rglob("*") if p.is_file() and "__pycache__" not in p.parts)


def unique_passage(text, seeded):
    """From the start of some line, as much as it takes to match only once."""
    start = text.rfind("\n", 0, seeded.randrange(len(text))) + 1
    size = 40
    while text.find(passage := text[start : start + size]) != text.rfind(passage):
        start, size = (start, 2 * size) if start + size < len(text) else (0, len(text))
    return passage


def without_one(data, piece):
    for found in re.finditer(re.escape(piece), data):
        yield data[: found.start()] + data[found.end() :]


@pytest.mark.parametrize("package", PACKAGES)
def test_read_edit_and_undo_every_file(project, package, record_property):
    top, files = files_of(package)
    outcomes = Counter()
    for source in sliced(files, 15, package):
        path = f"{FOLDER}/{source.relative_to(top)}"
        (copy := project.root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
        copy.chmod(mode := copy.stat().st_mode | 0o200)
        original = copy.read_bytes()

        project.turn()
        read = project.call("read", path=path)
        if not original or is_binary(original):  # an image can be read, but not edited
            assert read.ok or read.error_info["code"] == "BINARY_FILE", (path, read.text)
            outcomes["binary or empty"] += 1
            continue
        document = TextFile(original)
        old = unique_passage(document.text, random.Random(path))
        edit = project.call("edit", path=path, old_string=old, new_string=INSERTED + old)
        assert edit.ok, (path, edit.text)
        inserted = INSERTED.encode(document.encoding if mark_of(original).wide else "ascii")
        assert inserted in (edited := copy.read_bytes()), path
        assert original in without_one(edited, inserted), path

        project.undo.undo()
        assert (copy.read_bytes(), copy.stat().st_mode) == (original, mode), path
        outcomes["in UTF-8" if document.encoding == "utf-8" else "in other encodings"] += 1
    assert_sound(project.store)
    for outcome, count in sorted(outcomes.items()):
        record_property(outcome, count)


def test_awkward_names_come_back(project):
    names = ("with space", "-dash", "new\nline", "é", "e\u0301", "🙂", "[*?]", "x" * 255)
    for name in (*names, os.fsdecode(b"latin-\xe9")):
        project.save(f"{name}/{name}", "first\n")
    before = project.tree()

    project.turn()
    for name in names:
        project.edit(f"{name}/{name}", "first", "second")
    project.shell("rm -r ./*")
    project.undo.undo()

    assert project.tree() == before
