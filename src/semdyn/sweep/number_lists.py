"""Long lists of numbers, lifted out of YAML text: its parser takes 10 s for each megabyte."""

import re
from collections.abc import Sequence

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

_NUMBER = r"[-+]?\d[\d.eE+-]{0,30}+"
# A hundred or more entries: in brackets, each with its comma, or on lines that start with a dash.
_RUN = re.compile(
    rf"(?<=[\[,])(?:[ \n]*+{_NUMBER} *+,){{100,}}+|^( *+- ){_NUMBER}\n(?:\1{_NUMBER}\n){{99,}}+",
    re.MULTILINE | re.ASCII,
)
Runs = dict[str, list[str]]  # the numbers, by the word that stands in their place


def lift_numbers(text: str) -> tuple[str, Runs]:
    """The text with one word for each long run of numbers, and those runs. No line moves."""
    runs: Runs = {}

    def stand_in(match: re.Match[str]) -> str:
        word, lines = f"semdyn-run-{len(runs)}", "\n" * match[0].count("\n")
        runs[word] = re.findall(_NUMBER, match[0])
        return f"{match[1]}{word}{lines}" if match[1] else f" {word},{lines}"

    return (text, runs) if "semdyn-run-" in text else (_RUN.sub(stand_in, text), runs)


def restore_numbers(documents: Sequence[Node], runs: Runs) -> bool:
    """Put the numbers back. False if a run was no part of a list, but of a comment or a text."""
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
