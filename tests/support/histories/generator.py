"""Makes a history from a seed: a configuration, edits to it, and the command that follows each."""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass

from .configuration import DIRECTORIES, Block, Module, Repetition, Use, files

STEPS = 4
USES: list[Use] = ["all", "all", "first", "id", "length", "depends_on", "replace_triggered_by"]


@dataclass
class Step:
    files: dict[str, str]
    # Those of `plan`, unless the command is `refresh`.
    options: list[str]
    is_refresh: bool = False

    def __str__(self) -> str:
        return " ".join(["refresh" if self.is_refresh else "plan", *self.options])


def history(seed: int) -> list[Step]:
    author = Author(random.Random(seed))
    steps = [Step(files(author.modules), [])]
    for _ in range(STEPS - 1):
        author.edit()
        steps.append(author.command())
    return steps


class Author:
    def __init__(self, dice: random.Random) -> None:
        self.dice = dice
        self.names = 0
        self.modules = [Module() for _ in DIRECTORIES]
        for module, size in zip(self.modules, (4, 2, 1), strict=True):
            for _ in range(dice.randint(1, size)):
                self.add(module)
        for module, chance in zip(self.modules, (0.7, 0.3), strict=False):
            if self.rolls(chance):
                self.add(module, is_call=True)

    def rolls(self, chance: float) -> bool:
        return self.dice.random() < chance

    def name(self) -> str:
        self.names += 1
        return f"b{self.names}"

    def repetition(self) -> Repetition:
        keys = sorted(self.dice.sample("xyz", self.dice.randint(0, 3)))
        choices: list[Repetition] = [None, None, None, 1, 2, self.dice.randint(0, 4), keys, keys, self.rolls(0.7)]
        return self.dice.choice(choices)

    def add(self, module: Module, is_call: bool = False) -> None:
        block = Block(self.name(), is_call, self.repetition())
        block.uses_variable = self.rolls(0.6)
        block.replaced_by_uses = self.rolls(0.5)
        block.create_before_destroy = self.rolls(0.1)
        place = self.dice.randint(0, len(module.blocks))
        block.uses = {other.name: self.dice.choice(USES) for other in module.blocks[:place] if self.rolls(0.5)}
        for other in module.blocks[place:]:
            if self.rolls(0.4):
                other.uses[block.name] = self.dice.choice(USES)
        module.blocks.insert(place, block)

    def edit(self) -> None:
        for module in self.modules:
            # Names are never used again, so a move between names can stay. One between keys cannot.
            module.moves = [(old, new) for old, new in module.moves if "[" not in old + new and self.rolls(0.7)]
            for block in module.blocks:
                block.fails = None
        edits: list[Callable[[Module, Block], None]] = [
            *(self.update, self.replace, self.resize, self.resize, self.repeat_otherwise, self.add_block, self.remove),
            *(self.rename, self.move_instance, self.move_across_modules, self.rewire, self.reorder),
            *(self.switch_replacement_order, self.fail),
        ]
        for _ in range(self.dice.randint(1, 4)):
            module = self.dice.choice(self.modules[:1] * 3 + self.modules[1:2] * 2 + self.modules[2:])
            if module.blocks:
                self.dice.choice(edits)(module, self.dice.choice(module.blocks))
            else:
                self.add(module)

    def update(self, _module: Module, block: Block) -> None:
        block.version += 1

    def replace(self, _module: Module, block: Block) -> None:
        block.generation += 1

    def resize(self, _module: Module, block: Block) -> None:
        if isinstance(block.repetition, bool):
            block.repetition = not block.repetition
        elif isinstance(block.repetition, list):
            block.repetition = sorted(self.dice.sample("wxyz", self.dice.randint(0, 4)))
        else:
            block.repetition = self.dice.randint(0, 4)

    def repeat_otherwise(self, _module: Module, block: Block) -> None:
        block.repetition = self.repetition()

    def add_block(self, module: Module, _block: Block) -> None:
        self.add(module, is_call=module is not self.modules[-1] and self.rolls(0.2))

    def remove(self, module: Module, block: Block) -> None:
        module.blocks.remove(block)

    def rename(self, module: Module, block: Block) -> None:
        old_name, old_address, block.name = block.name, block.address, self.name()
        for other in module.blocks:
            if old_name in other.uses:
                other.uses[block.name] = other.uses.pop(old_name)
        module.moves.append((old_address, block.address))

    def move_instance(self, module: Module, block: Block) -> None:
        """The move is written in the module, or in its caller for one instance of the module."""
        before = block.suffixes()
        block.repetition = self.repetition()
        gone, new = [k for k in before if k not in block.suffixes()], [k for k in block.suffixes() if k not in before]
        if not gone or not new:
            return
        depth, prefix = self.modules.index(module), ""
        if depth and self.rolls(0.5) and (inside := self.module_instance(self.modules[depth - 1])):
            module, prefix = self.modules[depth - 1], inside
        address = prefix + block.address
        module.moves.append((address + self.dice.choice(gone), address + self.dice.choice(new)))

    def move_across_modules(self, module: Module, block: Block) -> None:
        depth = self.modules.index(module)
        other = depth + self.dice.choice((-1, 1))
        if block.is_call or other not in range(len(self.modules)):
            return
        caller = self.modules[min(depth, other)]
        if inside := self.module_instance(caller):
            old_address, block.name = block.address, self.name()
            module.blocks.remove(block)
            self.modules[other].blocks.append(block)
            inward = other > depth
            caller.moves.append(
                (old_address, inside + block.address) if inward else (inside + old_address, block.address)
            )

    def rewire(self, module: Module, block: Block) -> None:
        block.uses = {other.name: self.dice.choice(USES) for other in module.blocks if self.rolls(0.5)}

    def reorder(self, module: Module, block: Block) -> None:
        """Turns round the dependencies of a block, by making it the first."""
        for other, use in module.uses(block):
            other.uses[block.name] = use
        module.blocks.remove(block)
        module.blocks.insert(0, block)

    def switch_replacement_order(self, _module: Module, block: Block) -> None:
        block.create_before_destroy = not block.create_before_destroy

    def fail(self, _module: Module, block: Block) -> None:
        block.fails = "create" if self.rolls(0.7) else "destroy"
        block.generation += 1

    def module_instance(self, caller: Module) -> str | None:
        instances = [f"{call.address}{key}." for call in caller.calls() for key in call.suffixes()]
        return self.dice.choice(instances) if instances else None

    def addresses(self, depth: int = 0) -> list[str]:
        """Of every block and instance."""
        found = []
        for block in self.modules[depth].blocks:
            instances = [block.address + key for key in block.suffixes()]
            found += [block.address, *instances]
            if block.is_call:
                found += (f"{instance}.{inner}" for instance in instances for inner in self.addresses(depth + 1))
        return found

    def command(self) -> Step:
        addresses, options = self.addresses(), []
        mode = self.dice.choices(["normal", "-destroy", "-refresh-only", "refresh"], [16, 3, 1, 1])[0]
        if addresses and self.rolls(0.8 if mode == "-destroy" else 0.55):
            option = self.dice.choice(["-target", "-target", "-exclude"])
            options = [f"{option}={address}" for address in self.dice.choices(addresses, k=self.dice.randint(1, 2))]
        resources = [address for address in addresses if "terraform_data" in address]
        if mode == "normal" and resources and self.rolls(0.1):
            options.append(f"-replace={self.dice.choice(resources)}")
        return Step(files(self.modules), [mode] * mode.startswith("-") + options, is_refresh=mode == "refresh")
