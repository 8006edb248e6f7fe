import pytest

from tui_agent.text.diff import diff_lines
from tui_agent.text.reformat import split_by_meaning


def split(name, old, new):
    old, new = old.splitlines(keepends=True), new.splitlines(keepends=True)
    kinds = split_by_meaning(name, old, new, diff_lines(old, new))
    return [["".join(new[h.new_start : h.new_end]) for h in hunks] for hunks in kinds]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", "x=f( a,b )\n", "x = f(a, b)\n"),
        ("a.py", "x = 'it\\'s'\n", 'x = "it\'s"\n'),
        ("a.py", "f(a)\n", "f(\n    a,\n)\n"),
        ("a.py", "x = [a,\n    b,\n    c]\n", "x = [\n    a,\n    b,\n    c,\n]\n"),
        ("a.py", "if a and \\\n  b:\n    c\n", "if (\n    a\n    and b\n):\n    c\n"),
        ("a.py", "x = f(\n    a\n)\n", "x = (\n    f(\n        a\n    )\n)\n"),
        ("a.py", "from a import b, c\n", "from a import (\n    b,\n    c,\n)\n"),
        ("a.py", "a #note\ndef f(): ...\n", "a  # note\n\n\ndef f(): ...\n"),
        ("a.py", "a = 1\nb = 2\n", "a = 1\r\nb = 2\r\n"),
        ("a.ts", "if(a){b('c')}\n", 'if (a) {\n  b("c")\n}\n'),
        ("a.json", '{"a":[1,2]}\n', '{\n  "a": [1, 2]\n}\n'),
        ("a.txt", "word  \n", "word\n"),
    ],
)
def test_what_formatters_do_means_nothing(name, old, new):
    real, noise = split(name, old, new)
    assert noise and not real


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", "if a:\n    b\n    c\n", "if a:\n    b\nc\n"),
        ("a.py", "x = 'a b'\n", "x = 'a  b'\n"),
        ("a.py", 'x = """\na\n"""\n', 'x = """\n  a\n"""\n'),
        ("a.py", 'x = """\na\nb"""\n', 'x = """\na\n\nb"""\n'),
        ("a.py", "x = (a)\n", "x = (a,)\n"),
        ("a.py", "x = a and (b)\n", "x = a and (b,)\n"),
        ("a.py", "x[a]\n", "x[a,]\n"),
        ("a.py", "assert a, b\n", "assert (a, b)\n"),
        ("a.py", "x = a + b * c\n", "x = (a + b) * c\n"),
        ("a.py", "a\n(b)\n", "a(b)\n"),
        ("a.c", "f('a');\n", 'f("a");\n'),
        ("a.c", "// a\nb();\n", "// a b();\n"),
        ("a.css", "a .b {}\n", "a.b {}\n"),
        ("a.yaml", "a:\n  b: 1\n", "a:\nb: 1\n"),
        ("a.md", "word  \nnext\n", "word\nnext\n"),
        ("a.sh", "rm a b\n", "rm ab\n"),
    ],
)
def test_what_may_change_the_meaning_is_never_hidden(name, old, new):
    real, noise = split(name, old, new)
    assert real and not noise


def test_a_real_change_is_cut_out_of_the_noise_around_it():
    assert split("a.py", "a=1\nb=2\nc=3\n", "a = 1\nb = 20\nc = 3\n") == [
        ["b = 20\n"],
        ["a = 1\n", "c = 3\n"],
    ]


def test_new_code_keeps_its_blank_lines_and_its_indentation():
    assert split("a.py", "a = 1\n", "a = 1\n\n\ndef f(): ...\n") == [["\n\ndef f(): ...\n"], []]
    assert not split("a.c", "b();\n", "if (a) {\n  b();\n}\n")[1]
