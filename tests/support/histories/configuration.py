"""A small configuration of `terraform_data` resources and local modules, and its text."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Literal

# Nothing, a `count`, the keys of a `for_each`, or `enabled`.
Repetition = None | int | list[str] | bool
Use = Literal["all", "first", "id", "length", "depends_on", "replace_triggered_by"]

# Each module calls only the next one.
DIRECTORIES = (".", "outer", "inner")


@dataclass
class Block:
    """A resource, or a call of the next module."""

    name: str
    is_call: bool = False
    repetition: Repetition = None
    # By the name of an earlier block.
    uses: dict[str, Use] = field(default_factory=dict)
    uses_variable: bool = False
    replaced_by_uses: bool = False
    version: int = 0
    generation: int = 0
    create_before_destroy: bool = False
    fails: Literal["create", "destroy"] | None = None

    @property
    def address(self) -> str:
        return f"{'module' if self.is_call else 'terraform_data'}.{self.name}"

    def suffixes(self) -> list[str]:
        """The ends of its instances' addresses."""
        if self.repetition is None or isinstance(self.repetition, bool):
            return [""]
        keys = range(self.repetition) if isinstance(self.repetition, int) else self.repetition
        return [f"[{json.dumps(key)}]" for key in keys]

    def instances(self) -> str:
        """An expression for the list of its instances."""
        return f"values({self.address})" if isinstance(self.repetition, list) else f"{self.address}[*]"

    def values(self, attribute: str = "output") -> str:
        return f"[for it in {self.instances()} : it.{'all' if self.is_call else attribute}]"


@dataclass
class Module:
    blocks: list[Block] = field(default_factory=list)
    moves: list[tuple[str, str]] = field(default_factory=list)

    def resources(self) -> list[Block]:
        return [block for block in self.blocks if not block.is_call]

    def calls(self) -> list[Block]:
        return [block for block in self.blocks if block.is_call]

    def uses(self, block: Block) -> list[tuple[Block, Use]]:
        """Leaves out what has gone, or no longer comes earlier."""
        earlier = self.blocks[: self.blocks.index(block)]
        return [(other, block.uses[other.name]) for other in earlier if other.name in block.uses]


def files(modules: list[Module]) -> dict[str, str]:
    found = {f"{DIRECTORIES[depth]}/main.tf": module_text(module, depth) for depth, module in enumerate(modules)}
    # This is all that `init` would do, and it takes longer than the plan.
    installed = [{"Key": "", "Source": "", "Dir": "."}]
    for outer in modules[0].calls():
        installed.append({"Key": outer.name, "Source": "./outer", "Dir": "outer"})
        installed += (
            {"Key": f"{outer.name}.{c.name}", "Source": "../inner", "Dir": "inner"} for c in modules[1].calls()
        )
    return found | {".terraform/modules/modules.json": json.dumps({"Modules": installed})}


def module_text(module: Module, depth: int) -> str:
    parts = ['variable "given" { default = "" }']
    parts += (block_text(module, block, depth) for block in module.blocks)
    parts += (f"moved {{\n  from = {old}\n  to = {new}\n}}" for old, new in module.moves)
    if depth == 0:
        parts += (f'output "{block.name}" {{ value = {block.values()} }}' for block in module.blocks)
        parts.append(f'output "blocks" {{ value = {len(module.blocks)} }}')
    else:
        parts.append(f'output "all" {{ value = {digest([block.values() for block in module.blocks[-2:]])} }}')
    return "\n".join(parts) + "\n"


def digest(expressions: list[str]) -> str:
    return f"substr(md5(jsonencode([{', '.join(expressions)}])), 0, 6)"


def block_text(module: Module, block: Block, depth: int) -> str:
    uses = module.uses(block)
    values = ["var.given"] * block.uses_variable
    values += (other.values() for other, use in uses if use == "all")
    values += (f"try({other.values()}[0], 0)" for other, use in uses if use == "first")
    values += (f"length({other.instances()})" for other, use in uses if use == "length")
    # Ids differ between the two programs, so only whether they are known may show.
    values += (f'[for id in {other.values("id")} : md5(id) == ""]' for other, use in uses if use == "id")

    lines, lifecycle = [], []
    if isinstance(block.repetition, bool):
        lifecycle.append(f"enabled = {json.dumps(block.repetition)}")
    elif isinstance(block.repetition, int):
        lines.append(f"count = {block.repetition}")
    elif block.repetition is not None:
        lines.append(f"for_each = toset({json.dumps(block.repetition)})")
    if awaited := [other.address for other, use in uses if use == "depends_on"]:
        lines.append(f"depends_on = [{', '.join(awaited)}]")

    if block.is_call:
        header = f'module "{block.name}"'
        lines.append(f'source = "{"../inner" if depth else "./outer"}"')
        lines.append(f"given = {digest([str(block.version), *values])}")
    else:
        header = f'resource "terraform_data" "{block.name}"'
        updating, replacing = ([], values) if block.replaced_by_uses else (values, [])
        lines.append(f"input = {digest([str(block.version), str(block.generation), *updating])}")
        lines.append(f"triggers_replace = {digest([str(block.generation), *replacing])}")
        if block.create_before_destroy:
            lifecycle.append("create_before_destroy = true")
        if triggers := [other.address for other, use in uses if use == "replace_triggered_by" and not other.is_call]:
            lifecycle.append(f"replace_triggered_by = [{', '.join(triggers)}]")
        if block.fails:
            lines += ['provisioner "local-exec" {', f"  when = {block.fails}", '  command = "exit 1"', "}"]
    if lifecycle:
        lines += ["lifecycle {", *(f"  {line}" for line in lifecycle), "}"]
    return "".join([f"{header} {{\n", *(f"  {line}\n" for line in lines), "}"])
