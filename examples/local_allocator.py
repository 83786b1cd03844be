"""A small allocator that reads the resolved view of an instance, and prints a solution.

    optimal-alloc compare INSTANCES --out out --external 'local=python3 local_allocator.py {resolved}'

Every value has a slot, where it is stored once it is made and where it lies between blocks. Within a block, it is
reloaded only if no suitable register still has it.
"""

import itertools
import json
import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

Json = dict[str, Any]
# The search for one form's operands gives up after so many tries.
PATIENCE = 20_000
# It recurses once for each.
MOST_OPERANDS = 500


class Location(NamedTuple):
    file: str
    start: int
    width: int

    def __str__(self) -> str:
        return f"{self.file}[{self.start}:{self.start + self.width - 1}]"

    def overlaps(self, other: "Location") -> bool:
        return self.file == other.file and -other.width < other.start - self.start < self.width


class UnsupportedError(Exception):
    pass


def holds(relation: Json, at: list[Location]) -> bool:
    kind, own = relation["kind"], [at[operand] for operand in relation["operands"]]
    if kind == "at_most":
        raise UnsupportedError("at_most")
    if kind == "disjoint":
        return not any(a.overlaps(b) for a, b in itertools.combinations(own, 2))
    if len({location.file for location in own}) > 1:
        return bool(kind == "!=")
    if kind == "consecutive":
        return all(b.start == a.start + a.width for a, b in itertools.pairwise(own))

    def number(side: Json) -> int:
        total = side["offset"] + (0 if side["operand"] is None else at[side["operand"]].start)
        return int(total % side["modulus"] if side["modulus"] else total)

    left, right = number(relation["left"]), number(relation["right"])
    return {"==": left == right, "!=": left != right, "<": left < right}[kind]


class Allocator:
    def __init__(self, view: Json) -> None:
        self.view = view
        self.stacks = {file["name"] for file in view["files"] if file["count"] is None}
        self.slots: dict[str, Location] = {}
        self.slots_taken = 0
        self.held: dict[Location, str] = {}
        self.steps: list[Json] = []

    def registers(self, place: int) -> Iterator[Location]:
        for part in self.view["places"][place]:
            if part["file"] not in self.stacks:
                yield from (Location(part["file"], start, part["width"]) for start in range(*part["starts"]))

    def contains(self, place: int | None, at: Location) -> bool:
        return place is None or any(
            (part["file"], part["width"]) == (at.file, at.width) and at.start in range(*part["starts"])
            for part in self.view["places"][place]
        )

    def plain_moves(self, value: str) -> Iterator[tuple[int, int, int]]:
        """The position, the source and the destination of each move that can carry it with no side effect."""
        for position, move in enumerate(self.view["moves"]):
            has_terms = any(move[key] for key in ("temps", "clobbers", "clobbers_source", "relations"))
            carries = move["types"] is None or self.view["values"][value]["type"] in move["types"]
            if len(move["defs"]) == 1 and carries and not has_terms:
                yield position, move["uses"][0], move["defs"][0]

    def move(self, value: str, source: Location, destination: Location) -> None:
        for position, origin, goal in self.plain_moves(value):
            if self.contains(origin, source) and self.contains(goal, destination):
                self.steps.append({"move": position, "sources": [str(source)], "destinations": [str(destination)]})
                return
        raise UnsupportedError("a register with no direct move to or from a stack")

    def slot(self, value: str) -> Location:
        if value not in self.slots:
            raise UnsupportedError("a parameter that is undefined on some edge")
        return self.slots[value]

    def new_slot(self, value: str, source: Location) -> Location:
        for _, origin, goal in self.plain_moves(value):
            for part in self.view["places"][goal] if self.contains(origin, source) else []:
                align = part["starts"][2]
                slot = Location(part["file"], -(-self.slots_taken // align) * align, part["width"])
                if slot.file in self.stacks and self.contains(self.view["values"][value]["place"], slot):
                    self.slots_taken = slot.start + slot.width
                    return slot
        raise UnsupportedError("a value that cannot be spilled")

    def operands(self, form: Json, values: list[str | None]) -> list[Location] | None:
        """Backtracks. The uses come first, so that they stay where they are."""
        places, defs = form["defs"] + form["uses"] + form["temps"], len(form["defs"])
        if len(places) > MOST_OPERANDS:
            return None
        order = [*range(defs, len(places)), *range(defs)]
        at, tries = [Location("", 0, 0)] * len(places), iter(range(PATIENCE))

        def clash(a: int, b: int) -> bool:
            if max(a, b) >= len(values) or max(a, b) < defs:
                return at[a].overlaps(at[b])
            return min(a, b) >= defs and at[a].overlaps(at[b]) and (at[a], values[a]) != (at[b], values[b])

        def extend(count: int) -> bool:
            if count == len(order):
                return True
            own, done = order[count], set(order[: count + 1])
            wanted = values[own] if defs <= own < len(values) else None
            relations = [rule for rule in form["relations"] if own in rule["operands"] and done >= {*rule["operands"]}]
            choices = sorted(self.registers(places[own]), key=lambda location: self.held.get(location) != wanted)
            for at[own], _ in zip(choices, tries, strict=False):
                fits = all(holds(rule, at) for rule in relations)
                if fits and not any(clash(own, other) for other in order[:count]) and extend(count + 1):
                    return True
            return False

        return at if extend(0) else None

    def overwrite(self, location: Location) -> None:
        self.held = {other: value for other, value in self.held.items() if not other.overlaps(location)}

    def run(self, instruction: Json) -> None:
        forms, defs, uses = self.view["ops"][instruction["op"]]["forms"], instruction["defs"], instruction["uses"]
        for number in sorted(range(len(forms)), key=lambda own: forms[own]["cost"]):
            if (at := self.operands(forms[number], defs + uses)) is not None:
                break
        else:
            raise UnsupportedError("operands that it cannot put in registers")
        destinations, sources, temps = at[: len(defs)], at[len(defs) : len(defs + uses)], at[len(defs + uses) :]
        for value, location in zip(uses, sources, strict=True):
            if value is not None and self.held.get(location) != value:
                self.move(value, self.slot(value), location)
                self.overwrite(location)
                self.held[location] = value
        lists = {"sources": sources, "destinations": destinations, "temps": temps}
        self.steps.append(
            {"instruction": instruction["line"], "form": number}
            | {key: list(map(str, own)) for key, own in lists.items()}
        )
        for location in [*destinations, *temps, *(Location(**run) for run in forms[number]["clobbers"])]:
            self.overwrite(location)
        for value, location in zip(defs, destinations, strict=True):
            if value not in instruction["dead_after"]:
                if self.view["ops"][instruction["op"]]["terminator"]:
                    raise UnsupportedError("a terminator's def")
                self.held[location], self.slots[value] = value, self.new_slot(value, location)
                self.move(value, location, self.slots[value])
        self.held = {location: value for location, value in self.held.items() if value not in instruction["dead_after"]}

    def carrier(self, value: str) -> Location:
        for _, origin, goal in self.plain_moves(value):
            for register in self.registers(goal) if self.contains(origin, self.slot(value)) else []:
                if self.contains(self.view["values"][value]["place"], register):
                    return register
        raise UnsupportedError("a value that cannot be reloaded")

    def bind(self, edge: Json) -> None:
        """Each argument goes to a new slot first, since the parameters are bound all at once."""
        block, waiting = self.view["blocks"][edge["to"]], []
        for param, value in zip(block["params"], edge["args"], strict=True):
            if param in block["live_in"] and value is not None:
                register = self.carrier(value)
                waiting.append((param, value, register, self.new_slot(value, register)))
                self.move(value, self.slots[value], register)
                self.move(value, register, waiting[-1][3])
        for param, value, register, slot in waiting:
            self.move(value, slot, register)
            self.move(value, register, self.slots.setdefault(param, self.new_slot(value, register)))
        if self.steps and (edge["frozen"] or not edge["moves"]):
            raise UnsupportedError("an edge that takes no code")

    def blocks(self) -> list[Json]:
        """A block comes after one of its predecessors, and so after the defs of all that it reads."""
        blocks, done, pending = self.view["blocks"], dict[int, Json](), [0]
        while pending:
            if (index := pending.pop()) in done:
                continue
            self.held, self.steps = {}, []
            done[index] = {"steps": self.steps, "edges": []}
            for instruction in blocks[index]["instructions"]:
                if instruction["frozen_before"] or blocks[index]["frozen_at_end"]:
                    raise UnsupportedError("frozen files")
                if instruction["needed"]:
                    self.run(instruction)
            for edge in blocks[index]["edges"]:
                self.steps = []
                self.bind(edge)
                done[index]["edges"].append({"to": blocks[edge["to"]]["name"], "steps": self.steps})
                pending.append(edge["to"])
        for index, block in enumerate(blocks):
            done[index]["entry"] = {str(self.slot(value)): value for value in block["live_in"]}
        return [done[index] for index in range(len(blocks))]


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        allocator = Allocator(json.load(file))
    solution: Json = {"format": 1, "problem": json.loads(os.environ.get("OPTIMAL_ALLOC_PROBLEM", "{}"))}
    try:
        solution["blocks"] = allocator.blocks()
    except UnsupportedError as feature:
        solution["unsupported"] = str(feature)
    print(json.dumps(solution))


if __name__ == "__main__":
    main()
