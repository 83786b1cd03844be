"""Makes a long function from copies of a real one."""

import re
from typing import Any


def chain(instance: dict[str, Any], copies: int) -> dict[str, Any]:
    """Each copy has its own names, and every exit of one leads to the entry of the next."""
    blocks = instance["program"]["blocks"]
    chained = []
    for copy in range(copies):
        for block in blocks:
            chained.append(renamed_block(block, f"c{copy}_"))
            if not block.get("next") and copy + 1 < copies:
                chained[-1]["next"] = [{"to": f"c{copy + 1}_{blocks[0]['name']}"}]
    return {**instance, "program": {"blocks": chained}}


def renamed_block(block: dict[str, Any], prefix: str) -> dict[str, Any]:
    def values(text: str) -> str:
        # A type follows its value's name, so a prefix leaves it alone.
        return re.sub(r"[^,\s]+", lambda name: name[0] if name[0].split(":")[0] == "_" else prefix + name[0], text)

    def instruction(line: str) -> str:
        defs, equals, rest = line.rpartition("=")
        op, _, uses = rest.strip().partition(" ")
        return f"{values(defs)}{equals} {op} {values(uses)}".strip()

    return {
        **block,
        "name": prefix + block["name"],
        "params": [values(name) for name in block.get("params", [])],
        "code": [instruction(line) for line in block.get("code", [])],
        "next": [
            {**edge, "to": prefix + edge["to"], "args": [values(name) for name in edge.get("args", [])]}
            for edge in block.get("next", [])
        ],
    }
