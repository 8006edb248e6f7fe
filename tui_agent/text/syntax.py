"""Whether a change broke a file's syntax. Parsing runs none of the file."""

import json
import re
import sys
import warnings

_MOST_CHARACTERS = 500_000  # a parser holds the GIL
_JSON_WITH_COMMENTS = re.compile(r"(^|/)([jt]sconfig[^/]*|\.vscode/.*|\.?devcontainer.*)\.json$")


def new_syntax_error(path: str, old: str | None, new: str) -> str:
    """A sentence, or "". A file that did not parse before may be a template, or newer Python."""
    if len(new) > _MOST_CHARACTERS or not (error := _first_error(path, new)):
        return ""
    if old and (len(old) > _MOST_CHARACTERS or _first_error(path, old)):
        return ""
    return f"[The file now has a syntax error. {error}]"


def _first_error(path: str, text: str) -> str:
    text = text.removeprefix("\ufeff")
    try:
        match path.rpartition(".")[2].lower():
            case "py" | "pyi":
                warnings.filterwarnings("ignore", module="<edited>")  # they would tear the screen
                compile(text, "<edited>", "exec", dont_inherit=True)
            case "json" | "ipynb" if text.strip() and not _JSON_WITH_COMMENTS.search(path):
                json.loads(text)
            case "toml":
                import tomllib

                tomllib.loads(text)
            case "yaml" | "yml" if not re.search(r"(?<!\$)\{[{%]", text):
                return _yaml_error(text)
    except SyntaxError as error:
        python = "Python {}.{}".format(*sys.version_info)
        return f"{python}: {error.msg} (line {error.lineno or 1})"
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):
        pass  # nested too deeply to tell
    return ""


def _yaml_error(text: str) -> str:
    import yaml

    try:
        list(yaml.parse(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        return f"{error.problem} (line {error.problem_mark.line + 1 if error.problem_mark else 1})"
    except yaml.YAMLError as error:
        return str(error).partition("\n")[0]
    return ""
