"""Reads YAML 1.2, for sweep files, profiles and the values of `--set`.

The parser takes 10 s for each megabyte. So long lists of numbers are lifted out of the text before
it is parsed, and put back into the parsed nodes.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from semdyn.errors import InputError

MAX_BYTES = 5_000_000
# More levels than any file needs, and few enough for whatever walks them.
MAX_DEPTH = 50

_NUMBER = r"[-+]?\d[\d.eE+-]{0,30}+"
# A hundred or more entries: in brackets, each with its comma, or on lines that start with a dash.
_RUN = re.compile(
    rf"(?<=[\[,])(?:[ \n]*+{_NUMBER} *+,){{100,}}+|^( *+- ){_NUMBER}\n(?:\1{_NUMBER}\n){{99,}}+",
    re.MULTILINE | re.ASCII,
)
Runs = dict[str, list[str]]  # the numbers, by the word that stands in their place


def read_yaml(path: Path, *, typed: bool = False) -> dict[str, Any]:
    """Read a file's mapping. Unless `typed`, scalars stay text, for each key's type to read."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: this is over {MAX_BYTES:,} bytes. Is it the right file?")
        document = parse_yaml(path.read_text(encoding="utf-8-sig"), str(path), typed=typed)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a YAML file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: it holds no `key: value` lines. `semdyn init` gives examples.")
    return document


def parse_yaml(text: str, source: str, *, typed: bool = False) -> Any:
    """Parse YAML text. Errors begin with `source`."""
    yaml = YAML(typ="safe" if typed else "base", pure=True)
    try:
        shortened, runs = (text, {}) if typed else lift_numbers(text)
        nodes = list(yaml.compose_all(shortened))
        if not restore_numbers(nodes, runs):
            nodes = list(yaml.compose_all(text))
        # An empty document is only a line of dashes.
        nodes = [node for node in nodes if node.value != ""]
        if not nodes:
            return None
        if len(nodes) > 1:
            raise _fault(nodes[1], "a second document begins. Remove the --- above it.")
        _expanded_size(nodes[0], {}, 0)
        return yaml.constructor.construct_document(nodes[0]) if typed else _as_text(nodes[0])
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        problem = str(error.problem).partition(" with value")[0]
        fix = "Keep one." if "duplicate" in problem else "Check its spaces, colons and brackets."
        if {"\t", "\xa0"} & {*"".join(text.splitlines()[max(line - 2, 0) : line])}:
            fix = "Replace tabs and non-breaking spaces with plain spaces."
        elif text.lstrip().startswith("```"):
            fix = "Remove the lines of ``` around the text."
        raise InputError(f"{source}: line {line}: {problem}. {fix}") from None
    except (YAMLError, RecursionError):
        raise InputError(f"{source}: this is not YAML text. Save it as plain UTF-8.") from None


def _fault(node: Node, message: str) -> InputError:
    return InputError(f"line {node.start_mark.line + 1}: {message}")


def _expanded_size(node: Node, known: dict[Node, int], depth: int) -> int:
    """Return a node's size with its aliases written out, and refuse one that is too large.

    Ten levels of aliases can stand for 10¹⁰ values.
    """
    if isinstance(node, ScalarNode):
        return len(node.value) + 1
    if depth > MAX_DEPTH:
        raise _fault(node, "this is nested too deep, or is an alias inside itself. Write it out.")
    if node not in known:
        pairs = node.value if isinstance(node, MappingNode) else [node.value]
        known[node] = 1 + sum(_expanded_size(n, known, depth + 1) for pair in pairs for n in pair)
    if known[node] > MAX_BYTES:
        fix = "Use fewer aliases within aliases."
        raise _fault(node, f"its aliases stand for over {MAX_BYTES:,} bytes. {fix}")
    return known[node]


def _as_text(node: Node) -> Any:
    """Convert a node to text, lists and dicts. Aliases become copies, for `--set` to change."""
    if not isinstance(node, MappingNode):
        return node.value if isinstance(node, ScalarNode) else list(map(_as_text, node.value))
    mapping = {}
    for key, value in node.value:
        if not isinstance(key, ScalarNode):
            raise _fault(key, "a list or mapping stands where a key belongs. Check its brackets.")
        if key.value == "<<":
            raise _fault(
                key, "YAML 1.2 has no merge key <<. Write out the keys that it would merge."
            )
        if key.value in mapping:
            raise _fault(key, f"the key {key.value} is a duplicate. Keep one.")
        mapping[key.value] = _as_text(value)
    return mapping


def lift_numbers(text: str) -> tuple[str, Runs]:
    """Replace each long run of numbers by one word, and keep all line numbers as they are."""
    runs: Runs = {}

    def stand_in(match: re.Match[str]) -> str:
        word, lines = f"semdyn-run-{len(runs)}", "\n" * match[0].count("\n")
        runs[word] = re.findall(_NUMBER, match[0])
        return f"{match[1]}{word}{lines}" if match[1] else f" {word},{lines}"

    return (text, runs) if "semdyn-run-" in text else (_RUN.sub(stand_in, text), runs)


def restore_numbers(documents: Sequence[Node], runs: Runs) -> bool:
    """Put the numbers back. Returns False if a run was in a comment or a string, not a list."""
    left, pending, seen = dict(runs), list(documents), set()
    while left and pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if isinstance(node, MappingNode):
            pending += [value for _, value in node.value]
        elif isinstance(node, SequenceNode):
            pending += node.value
            entries = []
            for entry in node.value:
                if isinstance(entry, ScalarNode) and entry.value in left:
                    tag, mark = entry.ctag, entry.start_mark
                    entries += [ScalarNode(tag, text, mark) for text in left.pop(entry.value)]
                else:
                    entries.append(entry)
            node.value = entries
    return not left
