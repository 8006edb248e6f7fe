"""Other agents' names for our tools and their arguments, which models have learned.

Only names with one possible meaning are here. All are compared `folded`.
"""

import contextlib
import json
import re
import shlex
from collections.abc import Mapping
from typing import Any


def _by_alias(**names: str) -> dict[str, str]:
    return {alias: name for name, aliases in names.items() for alias in aliases.split()}


TOOLS = _by_alias(
    read="readfile view viewfile ls listdir listdirectory",
    write="writefile writetofile createfile",
    edit="editfile strreplace replace searchreplace replacestringinfile",
    grep="rg ripgrep grepsearch searchfilecontent",
    glob="globfilesearch findfiles",
    shell="bash runshellcommand runcommand executecommand execcommand shellcommand runterminalcmd",
    fetch="webfetch fetchurl",
    task="agent subagent",
)
_ARGUMENTS = _by_alias(
    path="filepath file filename absolutepath targetfile dirpath directory",
    content="contents text filetext",
    old_string="oldstr oldtext old",
    new_string="newstr newtext new",
    pattern="regex query globpattern",
    glob="include includepattern filepattern",
    ignore_case="i caseinsensitive",
    literal="fixedstrings",
    context="c contextlines",
    command="cmd",
    background="runinbackground isbackground",
    job="jobid",
)
# Remarks for the user, and requests for what we always do.
_NEEDLESS = (
    *("description", "explanation", "justification", "instruction", "subagenttype", "n"),
    *("yieldtimems", "maxoutputtokens", "headlimit", "prompt"),
)
_HINTS = {
    "edits": "For several replacements, use multi_edit.",
    "oldstring": "To replace one text, use edit.",
    "type": "To choose files, use glob, such as *.py.",
}
_EDIT_HINT = "Change files with edit or multi_edit, and create them with write."
TOOL_HINTS = dict.fromkeys(
    ("applypatch", "patch", "strreplaceeditor", "strreplacebasededittool", "notebookedit"),
    _EDIT_HINT,
) | {
    **dict.fromkeys(("bashoutput", "killshell", "killbash", "writestdin"), "Use jobs."),
    **dict.fromkeys(("todowrite", "updateplan"), "None is needed: keep the plan in your replies."),
}


def folded(name: str) -> str:
    """`oldString`, `old_string` and `Old-String` are one name."""
    return re.sub("[-_ ]", "", name.lower())


def canonical(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """`arguments` under the names of `schema`. What cannot be placed stays, to be refused."""
    known = schema.get("properties", {})
    ours = {folded(name): name for name in known}
    # Models send null for "not given".
    given = {name: value for name, value in arguments.items() if value is not None}
    result: dict[str, Any] = {}
    for name, value in given.items():
        key = folded(str(name))
        meant = name if name in known else ours.get(key) or _ARGUMENTS.get(key, "")
        if meant in known and result.get(meant, given.get(meant, value)) == value:
            result[meant] = _shaped(meant, value, known[meant], schema.get("$defs", {}))
        elif key not in _NEEDLESS:
            result[name] = value
    if "file_path" in given and type(first := result.get("offset")) is int:
        result["offset"] = max(0, first - 1)  # those who name it so count lines from 1
    _convert(result, known)
    return result


def _shaped(name: str, value: Any, schema: Mapping[str, Any], definitions: Any) -> Any:
    kind = schema.get("type")
    if kind in ("array", "object") and isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value, strict=False)
    items = schema.get("items") or {}
    if isinstance(value, list) and (item := definitions.get(items.get("$ref", "").split("/")[-1])):
        return [canonical(each, item) if isinstance(each, dict) else each for each in value]
    if name == "command" and kind == "string" and isinstance(value, list):
        return shlex.join(value) if all(isinstance(word, str) for word in value) else value
    return value


def _convert(arguments: dict[str, Any], known: Mapping[str, Any]) -> None:
    """Arguments that mean one of ours in other units."""

    def take(name: str, kind: type) -> Any:
        found = name not in known and type(arguments.get(name)) is kind
        return arguments.pop(name) if found else None

    def free(*names: str) -> bool:
        return all(name in known and name not in arguments for name in names)

    if free("offset", "limit"):
        skipped = max(0, (take("start_line", int) or 1) - 1)
        if skipped:
            arguments["offset"] = skipped
        if (last := take("end_line", int)) is not None and last != -1:
            arguments["limit"] = last - skipped
    command = arguments.get("command") if "command" in known else None
    if isinstance(command, str) and (folder := take("workdir", str) or take("cwd", str)):
        # With && alone, a list's later parts would run even if the folder is not there.
        joint = " || exit\n" if re.search(r"[;\n]|\|\||(?<![&>])&(?!&)", command) else " && "
        arguments["command"] = f"cd {shlex.quote(folder)}{joint}{command}"
    if free("timeout") and (milliseconds := take("timeout_ms", int)) is not None:
        arguments["timeout"] = milliseconds / 1000
    if free("ignore_case") and (exact := take("case_sensitive", bool)) is not None:
        arguments["ignore_case"] = not exact
    if free("context") and (lines := max(take("-A", int) or 0, take("-B", int) or 0)):
        arguments["context"] = lines
    if free("files_only") and arguments.get("output_mode") in ("content", "files_with_matches"):
        arguments["files_only"] = arguments.pop("output_mode") != "content"


def hints(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> list[str]:
    unknown = [folded(str(name)) for name in arguments if name not in schema.get("properties", {})]
    return [_HINTS[name] for name in unknown if name in _HINTS]
