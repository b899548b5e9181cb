"""The registry of blocks, from which transfer attacks are put together."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from adversarium.core.errors import InputError, unknown, whole_number
from adversarium.core.options import Parameters, checked_options, is_ours, options_of
from adversarium.core.registry import Function
from adversarium.core.specs import parse_chain, write_spec

# Each slot, and what its blocks take before `state`.
SLOTS = {
    "input_transformation": "x",
    "loss_function": "logits",
    "grad_calculation": "x",
    "backpropagation": "surrogate",
    "update_dir_calculation": "gradient",
    "source_model_refinement": "surrogate",
}
NEEDS = ("images", "weights", "training", "residual", "relu")


@dataclass(frozen=True, eq=False)
class Block:
    """A registered function with what it declares and, once read from a chain, its `options`."""

    slot: str
    name: str
    function: Callable[..., Any]
    needs: tuple[str, ...] = ()
    copies: int | str = 1
    layer: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def description(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @property
    def spec(self) -> str:
        return write_spec(self.name, self.options)

    @property
    def parameters(self) -> Parameters:
        kind, positional = f"{self.slot} block", (SLOTS[self.slot], "state")
        return options_of(self.name, self.function, kind, positional)

    @property
    def n_copies(self) -> int:
        copies = self.option(self.copies) if isinstance(self.copies, str) else self.copies
        return whole_number(f"The copies of {self.name}", copies, minimum=1)

    def option(self, name: str) -> Any:
        return self.options[name] if name in self.options else self.parameters[name].default

    def __call__(self, value: Any, state: Any) -> Any:
        return self.function(value, state, **self.options)


class Blocks:
    """The blocks of all slots, by slot and name."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str], Block] = {}

    def of(self, slot: str) -> dict[str, Block]:
        return {name: block for (own, name), block in self.entries.items() if own == slot}

    def decorator(
        self, slot: str, name: str, needs: Iterable[str], copies: int | str, layer: str | None
    ) -> Callable[[Function], Function]:
        if slot not in SLOTS:
            raise unknown("slot", slot, SLOTS)
        if not (isinstance(name, str) and name.isidentifier()):
            raise InputError(f"name is {name!r}. Give the decorator one word, such as 'my_block'.")
        needs = (needs,) if isinstance(needs, str) else tuple(needs)
        for need in set(needs) - set(NEEDS):
            raise unknown("need", need, NEEDS)
        if copies != 1 and slot != "input_transformation":
            raise InputError("Only an input_transformation has copies. Leave copies out.")

        def add(function: Function) -> Function:
            taken = self.entries.get((slot, name))
            if taken and is_ours(taken.function) and not is_ours(function):
                raise InputError(f"{name!r} is a built-in block. Choose another name.")
            block = Block(slot, name, function, needs, copies, layer)
            parameters = block.parameters
            for option in (copies, layer):
                if isinstance(option, str) and option not in parameters:
                    raise unknown(f"option of {name}:", option, parameters)
            self.entries[slot, name] = block
            return function

        return add

    def resolve(self, slot: str, chain: str) -> list[Block]:
        """The blocks in a chain such as "DI(32, 40)|TI", with their options checked."""
        if not isinstance(chain, str):
            raise InputError(f"{slot} is {chain!r}. Give a string of blocks, such as 'DI|TI'.")
        return [self._resolve(slot, *call) for call in parse_chain(chain)]

    def _resolve(self, slot: str, name: str, values: list[Any], named: dict[str, Any]) -> Block:
        if (slot, name) not in self.entries:
            for other in SLOTS:
                if (other, name) in self.entries:
                    raise InputError(f"{name} is no {slot} block. Put it in {other}.")
            raise unknown(f"{slot} block", name, self.of(slot))
        block = self.entries[slot, name]
        parameters = block.parameters
        given = dict(zip(parameters, values, strict=False))
        if len(given) < len(values) or given.keys() & named.keys():
            raise InputError(
                f"{name} takes {', '.join(parameters) or 'no options'}. Give each at most once."
            )
        return replace(block, options=checked_options(name, parameters, given | named))


BLOCKS = Blocks()
