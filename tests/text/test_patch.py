import os
import random
import subprocess
from pathlib import Path

import pytest

from tests.benchmarks.merge_agreement import generate
from tui_agent.text.patch import IncompletePatch, git_patch, readable_patch
from tui_agent.text.versions import ABSENT, FileDiff, FileState, Kind, digest

Entry = tuple[FileState, bytes]
Tree = dict[str, Entry]

NOTHING: Entry = ABSENT, b""
FOLDER: Entry = FileState(Kind.FOLDER, mode=0o755), b""
ODD_NAMES = ["a b", "end ", 'q"uote', "back\\slash", "t\tab", "new\nline", "é 中", "-x", "x b/y"]


def file(data: bytes, mode: int = 0o644) -> Entry:
    return FileState(Kind.FILE, digest(data), mode), data


def link(target: bytes) -> Entry:
    return FileState(Kind.SYMLINK, digest(target)), target


def change(path: str, old: Entry, new: Entry, renamed_from: str | None = None) -> FileDiff:
    return FileDiff(path, old[0], new[0], old[1], new[1], renamed_from)


def plant(root: Path, tree: Tree) -> None:
    for name, (state, data) in tree.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if state.kind is Kind.SYMLINK:
            path.symlink_to(os.fsdecode(data))
        else:
            path.write_bytes(data)
            path.chmod(state.mode)


def survey(root: Path) -> Tree:
    tree: Tree = {}
    for path in root.rglob("*"):
        name = str(path.relative_to(root))
        if path.is_symlink():
            tree[name] = link(os.fsencode(path.readlink()))
        elif path.is_file():
            tree[name] = file(path.read_bytes(), path.stat().st_mode & 0o777)
    return tree


def assert_git_applies(root: Path, *diffs: FileDiff) -> None:
    before = {d.renamed_from or d.path: (d.before, d.old) for d in diffs if d.before.hash}
    after = {d.path: (d.after, d.new) for d in diffs if d.after.hash}
    plant(root, before)
    env = {
        "PATH": os.environ["PATH"],
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CEILING_DIRECTORIES": str(root.parent),
    }
    patch = git_patch(diffs)
    subprocess.run(["git", "apply"], input=patch, cwd=root, env=env, umask=0o022, check=True)
    assert survey(root) == after


ENTRIES = {
    "nothing": NOTHING,
    "folder": FOLDER,
    "empty": file(b""),
    "text": file(b"a\nb\n"),
    "executable": file(b"a\nb\n", 0o755),
    "crlf": file(b"a\r\nb\r\n"),
    "no final newline": file(b"a\nb"),
    "latin-1": file(b"caf\xe9\x85\r-- x\n\\ y\n"),
    "utf-16": file("a\nb\n".encode("utf-16")),
    "binary": file(b"\0" + random.Random(0).randbytes(300)),
    "link": link(b"there"),
    "other link": link(b"../elsewhere"),
}


@pytest.mark.parametrize("old", ENTRIES)
def test_git_turns_anything_into_anything(tmp_path: Path, old: str) -> None:
    assert_git_applies(tmp_path, *(change(new, ENTRIES[old], ENTRIES[new]) for new in ENTRIES))


@pytest.mark.parametrize("old", [name for name, (state, _) in ENTRIES.items() if state.hash])
def test_git_renames_with_any_change(tmp_path: Path, old: str) -> None:
    diffs = [change(f"to/{new}", ENTRIES[old], ENTRIES[new], f"from/{new}") for new in ENTRIES]
    assert_git_applies(tmp_path, *diffs)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_git_reads_odd_paths(tmp_path: Path, name: str) -> None:
    assert_git_applies(
        tmp_path,
        change(name, file(b"a\n"), file(b"b\n")),
        change(f"empty/{name}", NOTHING, file(b"")),
        change(f"gone/{name}", file(b"\0"), NOTHING),
        change(f"mode/{name}", file(b"a"), file(b"a", 0o755)),
        change(f"to/{name}", file(b"a"), file(b"a"), f"from/{name}"),
    )


def test_git_swaps_files_and_folders(tmp_path: Path) -> None:
    assert_git_applies(
        tmp_path,
        change("a", file(b"x\n"), FOLDER),
        change("a/inner", NOTHING, file(b"y\n")),
        change("b", FOLDER, file(b"x\n")),
        change("b/inner", file(b"y\n"), NOTHING),
    )


def test_git_applies_generated_edits(tmp_path: Path) -> None:
    cases = {f"{seed}.c": generate(seed)[1] for seed in range(200)}
    diffs = [change(name, file(old), file(new)) for name, (_, old, new) in cases.items()]
    assert_git_applies(tmp_path, *diffs)


def test_missing_contents_are_named_and_never_patched_as_empty() -> None:
    diff = FileDiff("a", file(b"x")[0], file(b"y")[0], problem="its blob is damaged")

    assert readable_patch([diff]) == "Cannot show a: its blob is damaged\n"
    with pytest.raises(IncompletePatch, match="damaged"):
        git_patch([diff])


def test_a_person_sees_decoded_text() -> None:
    old, new = (file(f"1\n2\n3\n4\n{word}\n".encode("utf-16")) for word in ("thé", "café"))

    assert readable_patch([change("menü", old, new)]) == (
        "diff --git a/menü b/menü\n--- a/menü\n+++ b/menü\n"
        "@@ -2,4 +2,4 @@\n 2\n 3\n 4\n-thé\n+café\n"
    )


@pytest.mark.parametrize(
    ("old", "new", "description"),
    [
        (file(b"\0"), file(b"\0\1"), "Binary file x went from 1 to 2 bytes"),
        (NOTHING, FOLDER, "Folder x created"),
        (FOLDER, NOTHING, "Folder x deleted"),
        (file(b"a"), file(b"a", 0o600), "Mode of x changed from 644 to 600"),
        (file(b"a"), file("a".encode("utf-16")), "Only the encoding of x changed"),
    ],
)
def test_what_has_no_lines_is_described(old: Entry, new: Entry, description: str) -> None:
    assert readable_patch([change("x", old, new)]).splitlines()[-1] == description
