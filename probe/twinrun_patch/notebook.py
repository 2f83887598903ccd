"""A notebook as one Python file, whose edits land inside the strings of its JSON."""

import json
import re

from .source import Source

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[][{}]')
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.|.")
# A magic or a shell command becomes a number and a comment of the same length.
_MAGIC = re.compile(r"(^[ \t]*(?:[\w, ]+= *)?)[%!].", re.MULTILINE)


def _source_strings(text: str) -> list[list[re.Match[str]]]:
    """For each cell, the string literals that hold its source."""
    cells: list[list[re.Match[str]]] = []
    keys: list[str] = []
    for token in _TOKEN.finditer(text):
        if token[0] in "[{":
            keys.append("")
            if keys == ['"cells"', "", ""]:
                cells.append([])
        elif token[0] in "]}":
            keys.pop()
        elif text[token.end() : token.end() + 16].lstrip().startswith(":"):
            keys[-1] = token[0]
        elif keys[:3] == ['"cells"', "", '"source"']:
            cells[-1].append(token)
    return cells


class Notebook(Source):
    def _read(self, data: bytes) -> str:
        self._json, text = data.decode(), ""
        # For each character of the code: its offset in the JSON, and what ends a line there.
        self._places: list[tuple[int, str]] = []
        self._first_lines: dict[int, int] = {}
        cells = zip(json.loads(data)["cells"], _source_strings(self._json), strict=True)
        for number, (cell, strings) in enumerate(cells, 1):
            if cell["cell_type"] != "code" or not strings:
                continue
            self._first_lines[number] = text.count("\n")
            space = re.search(
                r"\s*\Z", self._json[max(strings[0].start() - 80, 0) : strings[0].start()]
            )
            is_list = isinstance(cell["source"], list)
            line_end = f'\\n",{space[0] if space else ""}"' if is_list else "\\n"
            for string in strings:
                characters = _CHARACTER.finditer(self._json, string.start() + 1, string.end() - 1)
                self._places += [(character.start(), line_end) for character in characters]
            self._places.append((strings[-1].end() - 1, line_end))
            text += _MAGIC.sub(r"\g<1>0#", "".join(cell["source"])) + "\n"
        self._places.append(self._places[-1])
        return text

    def line_in_text(self, cell: int, line: int) -> int:
        return self._first_lines[cell] + line

    def byte_edits(self) -> list[tuple[int, int, bytes]]:
        edits = []
        for start, end, text in self._ordered_edits():
            # An edit ends in the cell where it starts, even if it takes that cell's last line end.
            leaves_cell = (
                end > start
                and self.text[end - 1] == "\n"
                and self._json[self._places[end - 1][0]] == '"'
            )
            (first, line_end), last = self._places[start], self._places[end - leaves_cell][0]
            lines = (json.dumps(line, ensure_ascii=False)[1:-1] for line in text.split("\n"))
            offset, length = len(self._json[:first].encode()), len(self._json[first:last].encode())
            edits.append((offset, length, line_end.join(lines).encode()))
        return edits
