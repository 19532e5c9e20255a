"""The base of everything that is validated, hashed or stored."""

import hashlib
from typing import Any, Self

import rfc8785
from pydantic import BaseModel, ConfigDict, SkipValidation

FixText = SkipValidation[str]  # Validation would turn a `Fix` into plain text.


class Value(BaseModel):
    # Schemas are built on first use, since each command needs only a few of them.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, serialize_by_alias=True
    )

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def digest(value: Any) -> str:
    """The SHA-256 of a value's RFC 8785 form."""
    return hashlib.sha256(rfc8785.dumps(value)).hexdigest()
