"""Checks that the files of a folder depend on each other one way only.

    check_cycles.py SOURCE FOLDER...

A file depends on the headers that it includes, and on each file that defines a function it uses.
"""

import graphlib
import re
import sys
from pathlib import Path


def dependencies(source: Path, folder: str) -> dict[str, set[str]]:
    texts = {
        path.relative_to(source).as_posix(): path.read_text(encoding="utf-8")
        for path in sorted((source / folder).rglob("*.[ch]"))
    }
    homes = {
        function: name
        for name, text in texts.items()
        for function in re.findall(r"^(?:\w[^(;\n]*)?\b(rp_\w+)\([^;{]*\) \{", text, re.M)
    }
    graph = {}
    for name, text in texts.items():
        # Comments use nothing. Nor does a function's declaration, which is in the first column.
        code = re.sub(r"/\*.*?\*/|^\w[^(={;\n]*[(;]", "", text, flags=re.M | re.S)
        used = {homes[word] for word in re.findall(r"\w+", code) if word in homes}
        included = set(re.findall(r'^#include "([^"]+)"', text, re.M)) & set(texts)
        # A header's macros and inline functions may call its own source file.
        graph[name] = (used | included) - {name, name[:-1] + "c"}
    return graph


def main(source: Path, folders: list[str]) -> int:
    for folder in folders:
        try:
            graphlib.TopologicalSorter(dependencies(source, folder)).prepare()
        except graphlib.CycleError as error:
            print("these files use each other in a circle:", " -> ".join(reversed(error.args[1])))
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
