"""The search where ripgrep is not installed. It prints what `rg --null` would."""

import contextlib
import os
import re
import sys
import warnings

from tui_agent.text.decoding import BinaryFile, TextFile
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.listing import visible_files
from tui_agent.workspace.paths import Workspace


def main(pattern: str, root: str, place: str, columns: str) -> None:
    warnings.simplefilter("ignore")  # whatever reaches stderr is taken as a failure
    try:
        search = re.compile(pattern, re.MULTILINE).search
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(f"regex error: {error}")
    workspace = Workspace(root)
    disk = Disk(workspace.root)
    for path in visible_files(workspace, place):
        with contextlib.suppress(BinaryFile, OSError):
            text = TextFile(disk.read(path).data).text
            lines = text.removesuffix("\n").split("\n") if text and search(text) else []
            for number, line in enumerate(lines, 1):
                if search(line):
                    shown = line[: int(columns)].encode(errors="replace")
                    name = os.fsencode(disk.absolute(path))
                    sys.stdout.buffer.write(b"%s\0%d:%s\n" % (name, number, shown))


if __name__ == "__main__":
    main(*sys.argv[1:])
