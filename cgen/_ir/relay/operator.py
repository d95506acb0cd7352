"""How an operator is defined, and the registry of all of them.

An operator is one class. Its fields are the attributes, so an instance is what one call needs:

    @operator("nn.bias_add", Pattern.BROADCAST)
    class BiasAdd(Operator):
        axis: int = 1

        def infer(self, data: TensorType, bias: TensorType) -> TensorType: ...
        def reference(self, data: Array, bias: Array) -> Array: ...
        def compute(self, data: Tensor, bias: Tensor) -> Tensor: ...

Fields stand in the order that TVM prints them. Their annotations tell the parser and the printer
their kinds: `int`, `bool`, `float`, `str`, `DType`, tuples of these, and unions, `None` included.
The positional parameters of `infer` give the number of arguments. For a plain function of elements,
`ops.tensor.elementwise.define` makes the class.
"""

from __future__ import annotations

import difflib
import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, FrozenInstanceError, dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

from cgen._base.errors import Error
from cgen._ir.relay.types import Type

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda decorated: decorated


DType = Annotated[str, "dtype"]
Ints = tuple[int, ...]


class Pattern(enum.IntEnum):
    """How an output element depends on the inputs, which decides fusion. The values are TVM's."""

    ELEMWISE = 0
    BROADCAST = 1
    INJECTIVE = 2
    COMM_REDUCE = 3
    OUT_ELEMWISE_FUSABLE = 4
    TUPLE = 7
    OPAQUE = 8


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Operator:
    """Attributes, type rule, numpy reference and tensor expression of one operator.

    An argument or result of tuple type is a `TupleType` in `infer` and a Python tuple elsewhere.
    """

    op_name: ClassVar[str]
    pattern: ClassVar[Pattern]
    # Positions of the arguments that must be known at compile time. `compute` gets them as arrays.
    constant_arguments: ClassVar[tuple[int, ...]] = ()
    # TVM's name for the attributes, for operators whose text keeps them in the metadata section.
    attrs_type_key: ClassVar[str] = ""
    _defaults: ClassVar[Mapping[str, Any]]

    def __init_subclass__(cls) -> None:
        # All share the methods below: generating them for each operator would slow every start.
        definition: Any = dataclass(init=False, repr=False, eq=False, kw_only=True)(cls)
        cls._defaults = {field.name: field.default for field in fields(definition)}

    def __init__(self, **given: Any) -> None:
        values = {**self._defaults, **given}
        if len(values) > len(self._defaults) or any(each is MISSING for each in values.values()):
            raise TypeError(f"{type(self).__name__} takes {self.keys()}, not {list(given)}")
        vars(self).update(values)

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to the attribute {name}")

    def _identity(self) -> tuple[Any, ...]:
        return (type(self), *map(vars(self).get, self._defaults))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Operator) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        attributes = (f"{name}={self[name]!r}" for name in self._defaults)
        return f"{type(self).__name__}({', '.join(attributes)})"

    def deduce(self, *args: Any, **kwargs: Any) -> Sequence[Type | None]:
        """Given the argument types, with None for unknown ones, those that follow from the rest."""
        return args

    def infer(self, *args: Any, **kwargs: Any) -> Type:
        """The result type. Raises `Error` with the cause; the caller adds the place."""
        raise NotImplementedError

    def reference(self, *args: Any, **kwargs: Any) -> Any:
        """The result in numpy. It is the oracle, so it shares no arithmetic with `compute`."""
        raise NotImplementedError

    def compute(self, *args: Any, **kwargs: Any) -> Any:
        """The result as tensor expressions, over static shapes."""
        raise NotImplementedError

    @classmethod
    def adopt(cls, attrs: Operator | None) -> Operator:
        """This operator with the attributes of `attrs`, which may be those of another one."""
        if attrs is not None and type(attrs) is cls:
            return attrs
        return cls.from_attributes(dict(attrs) if attrs else {})

    @classmethod
    def from_attributes(cls, given: dict[str, Any]) -> Operator:
        """An instance, or an `Error` that names an unknown or a missing attribute."""
        defaults = cls.defaults()
        for name in given:
            if name not in defaults:
                known = f"It has {', '.join(defaults)}." if defaults else "It has none."
                raise Error(f"{cls.op_name} has no attribute {name}", remedy=known)
        for name, default in defaults.items():
            if default is MISSING and name not in given:
                raise Error(f"{cls.op_name} needs the attribute {name}")
        return cls(**given)

    @classmethod
    def defaults(cls) -> Mapping[str, Any]:
        """Each attribute's default, or `dataclasses.MISSING` for one that is required."""
        return cls._defaults

    # TVM's ways to read the attributes of a call.

    def keys(self) -> list[str]:
        return list(self.defaults())

    def __getitem__(self, key: str) -> Any:
        return getattr(self, key)

    def get_int_tuple(self, key: str) -> Ints:
        return tuple(self[key])

    get_int = get_str = __getitem__


OPERATORS: dict[str, type[Operator]] = {}


def find_operator(name: str) -> type[Operator]:
    if name not in OPERATORS:
        shown = name[:80]
        similar = difflib.get_close_matches(shown, OPERATORS, n=1)
        remedy = f"Did you mean {similar[0]}?" if similar else ""
        raise Error(f"there is no operator {shown}", remedy=remedy)
    return OPERATORS[name]


Definition = TypeVar("Definition", bound=type[Operator])


def operator(name: str, pattern: Pattern) -> Callable[[Definition], Definition]:
    """Register the decorated class as the operator `name`."""

    def register(definition: Definition) -> Definition:
        assert name not in OPERATORS, f"{name} is defined twice"
        definition.op_name = name
        definition.pattern = pattern
        OPERATORS[name] = definition
        return definition

    return register
