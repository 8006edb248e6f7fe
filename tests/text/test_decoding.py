import codecs
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tui_agent.text.decoding import (
    BinaryFile,
    TextFile,
    Unencodable,
    UnsafeEdit,
    decode,
    encode_new,
    is_binary,
)

quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)

FRENCH = "# Le café est très apprécié à Noël, même par les élèves.\ntimeout = 5\n# déjà vu\n"
CHINESE = "# 这是一个配置文件，请不要随意修改其中的内容。\ntimeout = 5\n# 超时时间的单位是秒\n"
JAPANESE = "これは設定ファイルです。内容を変更しないでください。\ntimeout = 5\n"
UNICODE = ["utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be"]


def replaced(data: bytes, old: str, new: str) -> bytes:
    file = TextFile(data)
    start = file.text.index(old)
    return file.splice([(start, start + len(old), new)])


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "mark", "encoding"),
    [
        (FRENCH, "", "utf-8"),
        (FRENCH.rstrip(), "", "utf-8"),
        (FRENCH, "", "latin-1"),
        (CHINESE, "", "gbk"),
        (JAPANESE, "", "shift_jis"),
        *(("🙂" + CHINESE, "\ufeff", encoding) for encoding in UNICODE),
    ],
)
def test_the_model_reads_real_text_and_only_the_edited_line_changes(
    text: str, mark: str, encoding: str, line_end: str
) -> None:
    def saved(content: str) -> bytes:
        return (mark + content.replace("\n", line_end)).encode(encoding)

    data = saved(text)

    assert TextFile(data).text == text
    assert decode(data) == text.replace("\n", line_end)
    assert replaced(data, "= 5", "= 30\nretries = 2") == saved(
        text.replace("= 5", "= 30\nretries = 2")
    )
    assert TextFile(data).rewrite("new\n" + text) == saved("new\n" + text)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("b", "B", b"a\r\nB\nc\r\nd\r\n"),
        ("a\nb\nc", "A\nB\nC", b"A\r\nB\nC\r\nd\r\n"),
        ("a\nb\nc", "x\na\nb\nC", b"x\r\na\r\nb\nC\r\nd\r\n"),
        ("a\nb\nc\n", "b\nC\n", b"b\nC\r\nd\r\n"),
        ("a\nb\nc", "A\r\nb\r\nC", b"A\r\nb\nC\r\nd\r\n"),
        ("d", "d\r\ne", b"a\r\nb\nc\r\nd\r\ne\r\n"),
        ("\nd\n", "", b"a\r\nb\nc"),
    ],
)
def test_mixed_line_ends_stay_and_new_lines_take_the_usual_one(
    old: str, new: str, expected: bytes
) -> None:
    assert replaced(b"a\r\nb\nc\r\nd\r\n", old, new) == expected


def test_stray_carriage_returns_are_content() -> None:
    assert replaced(b"a\rb\r\r\nc\r\n", "b\r\nc", "B\r\nC") == b"a\rB\r\r\nC\r\n"


def test_new_text_sets_the_line_ends_only_of_a_file_that_has_none() -> None:
    assert TextFile(b"").rewrite("a\r\nb\r\n") == b"a\r\nb\r\n"
    assert TextFile(b"x\n").rewrite("a\r\nb\r\n") == b"a\nb\n"


def test_ascii_counts_as_utf8() -> None:
    assert TextFile(b"tea\n").encoding == "utf-8"
    assert replaced(b"tea\n", "tea", "thé") == "thé\n".encode()


@pytest.mark.parametrize(
    "above",
    [
        pytest.param(JAPANESE.encode("cp932") * 3 + b"\xfa\x5c\x87\x90", id="two spellings"),
        pytest.param(b"\x81\x01\x02\x03\xff\xe2\x82 \xf0\x9f\x98", id="undecodable"),
        pytest.param(codecs.BOM_UTF8 + b"caf\xe9", id="a mark that lies"),
        pytest.param("é".encode() * 5000 + b"\xe9", id="two encodings"),
    ],
)
def test_bytes_that_do_not_round_trip_survive_an_edit_below_them(above: bytes) -> None:
    assert replaced(above + b"\nx = 1\n", "x = 1", "x = 2") == above + b"\nx = 2\n"


def test_undecodable_bytes_survive_inside_the_replaced_span() -> None:
    data = b"one\n\x81\x01\x02\x03\xff\ntwo\n"
    text = TextFile(data).text

    edited = replaced(data, text, text.replace("one", "1").replace("two", "2"))

    assert edited == b"1\n\x81\x01\x02\x03\xff\n2\n"


def test_an_edit_that_would_fuse_stray_bytes_is_refused() -> None:
    with pytest.raises(UnsafeEdit):
        replaced(b"\x81\x01\x02\x03\xc3-\xa9", "-", "")


@pytest.mark.parametrize(
    ("data", "character"),
    [(FRENCH.encode("latin-1"), "中"), (b"timeout", "\ud800"), (FRENCH.encode("utf-16"), "\udc80")],
)
def test_text_that_the_encoding_cannot_hold_is_refused(data: bytes, character: str) -> None:
    message = rf"U\+{ord(character):04X}.*{TextFile(data).encoding}"
    with pytest.raises(Unencodable, match=message):
        replaced(data, "timeout", f"a{character}")
    with pytest.raises(Unencodable, match=message):
        TextFile(data).rewrite(f"a{character}")


def test_a_look_alike_is_not_written_in_place_of_a_character() -> None:
    with pytest.raises(Unencodable, match="¥"):
        replaced(JAPANESE.encode("euc_jp"), "5", "¥5")


def test_a_new_file_is_plain_utf8() -> None:
    assert encode_new("é\r\n") == b"\xc3\xa9\r\n"
    with pytest.raises(Unencodable):
        encode_new("\ud800")


@pytest.mark.parametrize(
    "edits", [[(2, 3, ""), (0, 1, "")], [(0, 2, ""), (1, 3, "")], [(0, 9, "")]]
)
def test_spans_out_of_order_or_range_are_refused(edits: list[tuple[int, int, str]]) -> None:
    with pytest.raises(ValueError, match="sorted"):
        TextFile(b"abc").splice(edits)


@pytest.mark.parametrize("actual", ["utf-8", "latin-1"])
@pytest.mark.parametrize("declared", ["UTF-16", "utf-16le", "iso-8859-1", "utf-8", "nonsense"])
@pytest.mark.parametrize("padding", ["", " "])
def test_a_wrong_declaration_does_not_mislead(declared: str, actual: str, padding: str) -> None:
    text = f'<?xml version="1.0" encoding="{declared}"?>\n{FRENCH}{padding}'
    assert decode(text.encode(actual)) == text


@pytest.mark.parametrize("encoding", UNICODE)
def test_a_file_with_only_a_mark_is_empty_and_keeps_it(encoding: str) -> None:
    file = TextFile("\ufeff".encode(encoding))
    assert file.text == ""
    assert file.splice([(0, 0, "é")]) == "\ufeffé".encode(encoding)


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0", "a\0b".encode("utf-16"), b"\xff\xfe\x00\xd8a\x00"]
)
def test_text_with_a_nul_is_binary(data: bytes) -> None:
    assert is_binary(data)
    with pytest.raises(BinaryFile):
        TextFile(data)


def test_a_coloured_log_is_text() -> None:
    assert TextFile(b"\x1b[31mfailed\x1b[0m\n" * 50).encoding == "utf-8"


def test_detection_is_loaded_late_and_prints_nothing() -> None:
    script = (
        "import sys; from tui_agent.text.decoding import decode, is_binary;"
        "is_binary(b'a\\0'); assert 'bs4' not in sys.modules;"
        "decode(b''); decode(b'\\x81\\x01\\x02\\x03\\xff')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@quick
@given(st.binary(max_size=40))
def test_any_bytes_decode_and_survive_an_edit_that_changes_nothing(data: bytes) -> None:
    decode(data)
    if not is_binary(data):
        file = TextFile(data)
        assert file.splice([(0, len(file.text), file.text)]) == data


@quick
@given(
    st.lists(st.sampled_from(["a", "é", "🙂", "\u0a0a", "\n", "\r\n"])),
    st.sampled_from(UNICODE),
    st.data(),
)
def test_splicing_bytes_matches_editing_the_text(
    characters: list[str], encoding: str, data: st.DataObject
) -> None:
    file = TextFile("".join(["\ufeff", *characters]).encode(encoding))
    bounds = sorted(data.draw(st.lists(st.integers(0, len(characters)), min_size=2, max_size=8)))
    edits = [
        (start, end, data.draw(st.text("aé\n", max_size=5)))
        for start, end in zip(bounds[::2], bounds[1::2], strict=False)
    ]
    expected = file.text
    for start, end, new in reversed(edits):
        expected = expected[:start] + new + expected[end:]

    result = file.splice(edits)

    assert TextFile(result).text == expected
    assert result.startswith("".join(["\ufeff", *characters[: edits[0][0]]]).encode(encoding))
    assert result.endswith("".join(characters[edits[-1][1] :]).encode(encoding))
