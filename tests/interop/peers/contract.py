"""A stdio server whose tools each change in one way when WIDE is set. Usage: contract.py"""

import enum
import os
from typing import Annotated, Any, Literal

import mcp.server
from pydantic import BaseModel, Field, create_model

WIDE = bool(os.environ.get("WIDE"))


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Fish(BaseModel):
    kind: Literal["fish"] = "fish"


def pick(narrow: Any, wide: Any) -> Any:
    return wide if WIDE else narrow


def tagged(union: Any) -> Any:
    return Annotated[union, Field(discriminator="kind")]


def model(name: str, **fields: Any) -> Any:
    return create_model(name, **fields)


make_enum: Any = enum.StrEnum
Colour = make_enum("Colour", pick(["red"], ["red", "green"]))
Node = model("Node", size=(pick(int, float), ...), kids=("list[Node]", []))
TYPES: dict[str, Any] = {
    "optional_literal": pick(Literal["a", "b"], Literal["a", "b", "c"]) | None,
    "optional_enum": Colour | None,
    "constant": pick(Literal["a"], Literal["a", "b"]),
    "nullable": pick(str, str | None),
    "bound": pick(Annotated[int, Field(gt=0)], Annotated[int, Field(ge=0)]) | None,
    "items": pick(list[int], list[int | str]),
    "tuple": pick(tuple[int, str], tuple[float, str]),
    "record": pick(dict[str, int], dict[str, int | None]),
    "nested": model("Address", city=(str, pick(..., "Oslo"))) | None,
    "recursive": Node,
    "union": pick(Cat | int, Cat | Dog | int),
    "tagged_union": tagged(pick(Cat | Dog, Fish | Cat | Dog)),
}


def add(server: Any, name: str, annotation: Any) -> None:
    def tool(value: Any) -> Any:
        return value

    tool.__annotations__ = {"value": annotation, "return": model("Result", value=(annotation, ...))}
    server.add_tool(tool, name=name, description=f"Takes and returns {name}, in {os.getcwd()}.")


if __name__ == "__main__":
    servers: Any = mcp.server
    app = (getattr(servers, "MCPServer", None) or servers.FastMCP)("contract")
    for key, kind in TYPES.items():
        add(app, key, kind)
    app.run("stdio")
