"""read, write, edit and multi_edit, used as a plain library."""

import codecs
import json
import os
import re
import stat

import PIL.Image
import pytest

from tests.support.project import numbered, save, tree
from tui_agent.history.store import blobs
from tui_agent.images import Image
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.call import CallContext, ErrorCode, ToolError, ToolStatus
from tui_agent.tools.files.edit import EditTool, MultiEditTool
from tui_agent.tools.files.read import ReadTool
from tui_agent.tools.files.write import WriteTool
from tui_agent.workspace.paths import Workspace


class Tools:
    def __init__(self, root):
        self.registry = ToolRegistry()
        for kind in (ReadTool, WriteTool, EditTool, MultiEditTool):
            self.registry.register_tool(kind(project_root=root))

    def read(self, path, context=None, **more):
        return self.registry.run("read", {"path": path, **more}, context)

    def write(self, path, content="new\n", context=None, **more):
        return self.registry.run("write", {"path": path, "content": content, **more}, context)

    def edit(self, path, old, new, context=None, **more):
        arguments = {"path": path, "old_string": old, "new_string": new, **more}
        return self.registry.run("edit", arguments, context)

    def multi_edit(self, path, *pairs):
        edits = [{"old_string": old, "new_string": new} for old, new in pairs]
        return self.registry.run("multi_edit", {"path": path, "edits": edits})


@pytest.fixture
def tools(root):
    save(root, "a.txt", "A B\n")
    return Tools(root)


def code(response):
    assert response.status is ToolStatus.ERROR
    assert response.text == "{code}: {message}".format(**response.error_info)
    return response.error_info["code"]


def test_the_data_of_each_response(tools, root):
    modified = (root / "a.txt").stat().st_mtime_ns // 1_000_000
    facts = {"file_mtime_ms": modified, "file_size_bytes": 4}
    assert tools.registry.get_read_metadata("a.txt") is None
    assert tools.read("a.txt").data == {"content": "A B\n", "lines": 1, "total_lines": 1, **facts}
    assert tools.registry.get_read_metadata(root / "a.txt").items() >= facts.items()

    edited = tools.edit("a.txt", "A ", "").data
    assert (edited["modified"], edited["changed_bytes"]) == (True, -2)
    assert blobs.get(tools.registry.memory(Workspace(root)).store, edited["backup"]) == b"A B\n"
    assert tools.write("x/y/é.txt", "é").data == {"written": True, "size_bytes": 2, "backup": None}
    assert sorted(tree(root)) == ["a.txt", "x", "x/y", "x/y/é.txt"]
    assert tools.read(".").data["content"] == "a.txt\nx/\n"
    assert tools.write("a.txt", "").ok and tools.read("a.txt").text == "(empty)\n"


def test_tools_given_no_registry_share_one_and_start_from_the_working_folder(root):
    save(root, "sub/a.txt", "old\n")
    assert ReadTool(root, "sub").run({"path": "a.txt"}).ok
    assert WriteTool(root).run({"path": "sub/a.txt", "content": "new\n"}).data["backup"]
    save(root, "sub/a.txt", "mine\n")
    arguments = {"path": "sub/a.txt", "old_string": "mine", "new_string": "x"}
    assert code(EditTool(root).run(arguments)) == "CONFLICT"


def test_each_refusal_has_its_code_and_changes_nothing(tools, root, tmp_path):
    save(root, "image.png", b"\x89PNG\0\0")
    save(root, ".git/config", "[core]\n")
    (root / "out").symlink_to(tmp_path)
    (root / "hooks").symlink_to(".git")
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe")
    before = tree(root)
    refusals = {
        "NOT_FOUND": [tools.read("no"), tools.edit("no", "a", "b"), tools.registry.run("no", {})],
        "IS_DIRECTORY": [tools.write("."), tools.edit("", "a", "b")],
        "BINARY_FILE": [tools.read("image.png"), tools.edit("image.png", "PNG", "x")],
        "ACCESS_DENIED": [
            *map(tools.read, ["../x", "out/x", str(tmp_path / "x")]),
            *map(tools.write, ["../x", "out/x", ".git/x", "sub/.GIT/x", "hooks/x"]),
        ],
        "INVALID_PARAM": [
            *map(tools.read, ["pipe", "loop", "nul\0", "x" * 5000, "\ud800", 7]),
            *map(tools.write, ["a.txt", "a.txt/below", "pipe", "image.png"]),
            tools.write("new.txt", "\ud800"),
            tools.read("a.txt", offset=-1),
            tools.read("a.txt", offset=5),
            tools.read("a.txt", unknown=1),
            tools.edit("a.txt", "", "x"),
            tools.edit("a.txt", "A", "A"),
            tools.edit("a.txt", "A", "\udc80"),
            tools.edit("a.txt", "\udc80", "x"),
            tools.multi_edit("a.txt"),
            tools.registry.run("read", ["a.txt"]),
        ],
    }
    for expected, responses in refusals.items():
        assert [code(each) for each in responses] == [expected] * len(responses)
        assert all(each.text.encode() for each in responses)
    assert tree(root) == before


def test_our_own_store_is_out_of_reach(root, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_HOME", str(root / "own"))
    tools = Tools(root)
    assert code(tools.write("own/config.toml")) == code(tools.read("own")) == "ACCESS_DENIED"


def test_a_read_only_file_is_refused(tools, root):
    (root / "a.txt").chmod(0o444)
    if os.access(root / "a.txt", os.W_OK):
        pytest.skip("root may write anything")
    assert code(tools.edit("a.txt", "A", "B")) == "PERMISSION_DENIED"


FRENCH = "Le café était très agréable, déjà plein à côté de la fenêtre.\n" * 5
CHINESE = "这是一个用于测试编码的中文句子，内容应当保持不变。\n" * 5


@pytest.mark.parametrize(
    ("text", "encoding", "mark"),
    [
        ("one\r\nold\r\nthree\r\n", "utf-8", b""),
        ("one\r\nold\nthree\r\nfour\n", "utf-8", b""),
        ("é\nold", "utf-8", b""),
        ("é\nold\n", "utf-8", codecs.BOM_UTF8),
        ("é\r\nold\r\n", "utf-16-le", codecs.BOM_UTF16_LE),
        ("é\nold\n", "utf-16-be", codecs.BOM_UTF16_BE),
        (FRENCH + "old\n", "latin-1", b""),
        (CHINESE + "old\n", "gbk", b""),
    ],
    ids=["crlf", "mixed", "no-newline", "mark", "utf-16le", "utf-16be", "latin-1", "gbk"],
)
def test_an_edit_changes_only_its_own_bytes(project, root, text, encoding, mark):
    project.save("f", original := mark + text.encode(encoding))
    project.turn()
    read = project.call("read", path="f")
    assert read.data["content"] == text.replace("\r\n", "\n")
    assert ("Encoding:" in read.text) == (encoding != "utf-8")

    project.edit("f", "old", "newer")
    assert (root / "f").read_bytes() == mark + text.replace("old", "newer").encode(encoding)
    project.undo.undo()
    assert (root / "f").read_bytes() == original


def test_write_and_new_lines_keep_the_encoding_and_line_ends(tools, root):
    save(root, "f", "one\r\ntwo\r\n".encode("utf-16"))
    tools.read("f")
    tools.write("f", "a\nb\n")
    tools.edit("f", "a\nb", "a\né\nb")
    assert (root / "f").read_bytes() == "a\r\né\r\nb\r\n".encode("utf-16")


def test_text_that_the_encoding_cannot_hold_is_refused(tools, root):
    save(root, "f", original := (FRENCH + "old\n").encode("latin-1"))
    assert code(tools.edit("f", "old", "中")) == "INVALID_PARAM"
    assert (root / "f").read_bytes() == original


def test_a_symlink_a_hard_link_and_an_executable_still_are(project, root):
    project.save("real", "old\n")
    (root / "real").chmod(0o751)
    os.link(root / "real", root / "twin")
    (root / "link").symlink_to("real")
    project.turn()
    project.edit("link", "old", "new")
    assert project.last_call().file_effects[0].path == "real"

    for text, step in [("new\n", project.undo.undo), ("old\n", project.undo.redo)]:
        assert (project.text("twin"), (root / "link").is_symlink()) == (text, True)
        assert stat.S_IMODE((root / "real").stat().st_mode) == 0o751
        step()
    assert (root / "real").samefile(root / "twin")


def test_a_change_of_the_same_size_and_time_is_a_conflict(tools, root):
    tools.read("a.txt")
    was = (root / "a.txt").stat()
    save(root, "a.txt", "A C\n")
    os.utime(root / "a.txt", ns=(was.st_atime_ns, was.st_mtime_ns))

    attempts = tools.edit("a.txt", "A", "x"), tools.write("a.txt")
    assert {*map(code, attempts), code(tools.multi_edit("a.txt", ("A", "x")))} == {"CONFLICT"}
    tools.read("a.txt")
    assert tools.write("a.txt").ok


def test_a_touch_is_no_conflict_unless_the_caller_gave_the_old_time(tools, root):
    old_time = tools.read("a.txt").data["file_mtime_ms"]
    os.utime(root / "a.txt", (1, 1))
    assert code(tools.edit("a.txt", "A", "x", file_mtime_ms=old_time)) == "CONFLICT"
    assert tools.edit("a.txt", "A", "x", file_mtime_ms=1000).ok


@pytest.mark.parametrize("path", ["a.txt", "new.txt"])
def test_a_save_while_approval_is_pending_is_a_conflict(tools, root, path):
    tools.read(path)
    waiting = CallContext(permit=lambda _: save(root, path, "mine\n"))
    assert code(tools.write(path, context=waiting)) == "CONFLICT"
    assert (root / path).read_text() == "mine\n"


def test_what_was_read_and_found_gone_is_remembered_across_a_restart(tools, root):
    save(root, "gone.txt", "x")
    tools.registry.memory(Workspace(root)).restore([])
    tools.read("a.txt")
    tools.read("gone.txt")
    (root / "gone.txt").unlink()
    assert code(tools.write("gone.txt")) == "CONFLICT"
    tools.read("gone.txt")

    later = Tools(root)
    later.registry.memory(Workspace(root)).restore(
        tools.registry.memory(Workspace(root)).take_unsaved()
    )
    assert later.write("a.txt").ok and later.write("gone.txt").ok


def test_two_edits_in_a_row_both_apply_but_do_not_count_as_reading(tools, root):
    assert tools.edit("a.txt", "A", "x").ok and tools.edit("a.txt", "x B", "y").ok
    assert (root / "a.txt").read_text() == "y\n"
    assert code(tools.write("a.txt")) == "INVALID_PARAM"


def test_multi_edit_matches_the_original_and_applies_all_or_none(tools, root):
    assert "overlap" in tools.multi_edit("a.txt", ("A B", "x"), ("B", "y")).text
    assert "Edit 2" in tools.multi_edit("a.txt", ("A", "x"), ("missing", "y")).text
    assert tools.multi_edit("a.txt", ("A", "B"), ("B", "C")).data["num_edits"] == 2
    assert (root / "a.txt").read_text() == "B C\n"


def test_a_near_or_double_match_is_shown_and_never_guessed(tools, root):
    save(root, "f.py", "def f():\n\treturn value\nx = 1\nx = 1\n")
    assert "2\t\treturn value" in tools.edit("f.py", "    return value", "pass").text
    assert "3\tx = 1\n4\tx = 1" in tools.edit("f.py", "x = 1", "x = 2").text
    assert tools.edit("f.py", "x = 1", "x = 2", replace_all=True).ok
    assert (root / "f.py").read_text() == "def f():\n\treturn value\nx = 2\nx = 2\n"


def test_write_needs_every_page_to_have_been_read(tools, root):
    save(root, "long", numbered(2500))
    assert "offset=2000" in tools.read("long").text
    assert tools.read("long", offset=2400, limit=1).data["content"] == "line 2401\n"
    assert code(tools.write("long")) == "INVALID_PARAM"
    tools.read("long", offset=2000)
    assert tools.write("long").ok and tools.write("long", "again\n").ok


def test_a_huge_line_or_file_gets_a_bounded_answer(tools, root):
    save(root, "line", "x" * 5_000_000)
    with open(root / "log", "wb") as log:
        log.write("日本語のログ\n".encode() * 60_000)
        log.truncate(1_000_000_000)

    assert len(tools.read("line").text) < 3000
    assert code(tools.write("line")) == "INVALID_PARAM"
    assert tools.read("log", limit=1).data["content"] == "日本語のログ\n"
    assert code(tools.edit("log", "a", "b")) == "INVALID_PARAM"


def test_secrets_and_what_runs_unasked_are_flagged_by_resolved_path(tools, root):
    def refuse_risks(action):
        if action.risk:
            raise ToolError(ErrorCode.ACCESS_DENIED, action.risk)

    save(root, ".env", "KEY=hunter2\n")
    save(root, "py/pyvenv.cfg", "")
    (root / "innocent").symlink_to(".env")
    asking = CallContext(permit=refuse_risks)
    for response in [
        tools.read("innocent", asking),
        tools.edit("innocent", "KEY=hunter", "x", asking),
        tools.edit(".env", "KEY=hunter3", "x", asking),  # a miss would show the nearest text
        *(tools.write(path, context=asking) for path in (".husky/x", ".bashrc", "py/lib/a.pth")),
    ]:
        assert code(response) == "ACCESS_DENIED" and "hunter2" not in response.text
    assert tools.write(".env.example", context=asking).ok


def test_schemas_are_short_and_hide_the_library_argument(project):
    schemas = json.dumps([tool.parameters() for tool in project.registry.tools.values()])
    assert "Arguments" not in schemas and "file_mtime_ms" not in schemas


def test_an_edit_shows_its_lines_its_count_and_a_syntax_error_that_it_made(tools, root):
    save(root, "n.txt", numbered(100))
    assert tools.edit("n.txt", "line 49\nline 50\nline 51\n", "line 49\nnew\nline 51\n").text == (
        "Edited n.txt: 1 replacement.\n49\tline 49\n50\tnew\n51\tline 51"
    )
    assert tools.edit("n.txt", "new\n", "").text.endswith("49\tline 49\n50\tline 51\n51\tline 52")
    many = tools.edit("n.txt", "line", "row", replace_all=True).text
    assert many.startswith("Edited n.txt: 99 replacements.\n1\trow 1\n") and len(many) < 200

    for name, text in [
        ("a.py", "\ufeffx = '\\d'\ny = [1]\n"),
        ("a.json", '{"a":\r\n[1]}'),
        ("a.toml", "x = 1\ny = [1]\nz = 2\n"),
        ("a.yml", "x: 1\ny: [1]\n"),
    ]:
        save(root, name, text)
        assert "syntax" not in tools.edit(name, "[1]", "[2]").text
        assert re.search(r"syntax error.*line 2", tools.edit(name, "[2]", "[2]]").text), name
        assert "syntax" not in tools.edit(name, "[2]", "[3]").text  # it was broken already
    assert "syntax error" in tools.write("new.py", "def f(:\n").text
    assert "syntax" not in tools.write("tsconfig.json", "// strict\n{}").text


def test_an_edit_of_a_secret_shows_none_of_it(tools, root):
    save(root, ".env", "KEY=hunter2\nDEBUG=0\n")
    assert tools.edit(".env", "DEBUG=0", "DEBUG=1").text == "Edited .env: 1 replacement."


def test_a_character_that_only_looks_the_same_is_named(tools, root):
    save(root, "f.py", "x = 1\nif x:\n\tprint('total:\u00a0due')\n" + "a;" * 900 + "say(“hi”)\n")
    for old, words in [
        ("print('total: due')", "Line 3 has U+00A0 NO-BREAK SPACE where old_string has a space."),
        ("if x:\n    print('total:\u00a0due')", "Line 3 has a tab where old_string has a space."),
        ('say("hi”)', "Line 4 has U+201C LEFT DOUBLE QUOTATION MARK"),
        ("1\tx = 1\n2\tif x:", "Leave out the line numbers"),
    ]:
        assert words in tools.edit("f.py", old, "y").text
    save(root, "nfd.txt", "cafe\u0301 noir\n")
    assert "U+0301 COMBINING ACUTE" in tools.edit("nfd.txt", "café noir", "y").text
    assert "a;say(“hi”)" in tools.edit("f.py", 'say("hi”)', "y").text


def test_a_match_inside_the_indentation_shows_where_the_new_line_landed(tools, root):
    save(root, "f.py", "def f(x):\n    if x:\n        one()\n    return x\n")
    text = tools.edit("f.py", "    one()", "    one()\n    two()").text
    assert "3\t        one()\n4\t    two()\n" in text and "Line 3 is indented further" in text
    assert "indented" not in tools.edit("f.py", "one()", "one()\n        three()").text


def test_a_miss_shows_the_nearest_whole_match(tools, root):
    shared = "    rows = database.fetch_everything(connection, timeout=30)\n"
    save(root, "f.py", f"def load():\n{shared}    return rows\n\ndef size():\n{shared}    n += 1\n")
    text = tools.edit("f.py", f"def size(c):\n{shared}    n += 2\n", "x").text
    assert "5\tdef size():" in text and "load" not in text


def test_long_lines_are_read_whole_by_following_the_notes(tools, root):
    save(root, "short", "x" * 2255 + "\n")
    assert tools.read("short").data["content"] == "x" * 2255 + "\n" and tools.write("short").ok

    text = "first\n" + "".join(f"{n}," for n in range(20_000)) + "\nmiddle\n" + "y" * 5000 + "\n"
    save(root, "long", text)
    page = tools.read("long")
    seen = page.data["content"].partition("…")[0]
    while found := re.search(r"offset=(\d+), column=(\d+)", page.text):
        assert found[0] in tools.write("long").text
        page = tools.read("long", offset=int(found[1]), column=int(found[2]))
        assert len(page.text) < 51_000
        seen += page.data["content"]
    assert seen == text and tools.write("long").ok


def test_a_file_with_cr_line_ends_is_as_any_other(tools, root):
    save(root, "mac.txt", "one\rtwo\r")
    assert tools.read("mac.txt").text == "1\tone\n2\ttwo\n"
    assert tools.edit("mac.txt", "one\ntwo", "one\nand\ntwo").ok
    assert tools.edit("mac.txt", "and\rtwo", "or\rtwo").ok
    assert (root / "mac.txt").read_bytes() == b"one\ror\rtwo\r"
    assert tools.write("mac.txt", "a\nb\n").ok and (root / "mac.txt").read_bytes() == b"a\rb\r"


def test_an_image_is_read_as_one_whatever_its_name(tools, root):
    PIL.Image.new("RGB", (9, 9)).save(root / "shot.dat", "PNG")
    assert tools.read("shot.dat").images == (Image("image/png", (root / "shot.dat").read_bytes()),)
    save(root, "cut.png", (root / "shot.dat").read_bytes()[:45])
    assert code(tools.read("cut.png")) == "BINARY_FILE"


@pytest.mark.parametrize(("indent", "line_end"), [(1, "\n"), (2, "\r\n"), (None, "\n")])
def test_a_notebook_is_read_and_edited_as_cells(tools, root, indent, line_end):
    def notebook(*source):
        outputs = [
            {"data": {"image/png": "iVBOR" * 9000, "text/plain": ["<Figure>"]}},
            {"traceback": ['\x1b[31mplot("é")\x1b[0m']},
        ]
        cells = [
            {"cell_type": "markdown", "metadata": {"source": "me"}, "source": "# Title"},
            {"cell_type": "code", "outputs": outputs, "source": source},
        ]
        whole = {"cells": cells, "metadata": {"language": "python"}}
        text = json.dumps(whole, indent=indent, ensure_ascii=False, separators=(",", ": "))
        return text.replace("\n", line_end).encode()

    save(root, "n.ipynb", notebook("x = 1\n", 'plot("é")'))
    read = tools.read("n.ipynb")
    assert "Use edit" in read.text
    assert read.data["content"] == (
        '[Cell 1: markdown]\n# Title\n[Cell 2: code]\nx = 1\nplot("é")\n'
        '[Output]\n<Figure>\n[image/png]\nplot("é")\n'
    )
    assert "6\tshow()" in tools.edit("n.ipynb", 'plot("é")', 'plot("è")\nshow()').text
    expected = notebook("x = 1\n", 'plot("è")\n', "show()")
    assert (root / "n.ipynb").read_bytes() == expected
    assert "one cell" in tools.edit("n.ipynb", "# Title\n", "x").text
    assert tools.edit("n.ipynb", '"python"', '"julia"').ok
    assert (root / "n.ipynb").read_bytes() == expected.replace(b"python", b"julia")
