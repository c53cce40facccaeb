"""What the API's parts share."""

from typing import Annotated

from fastapi import APIRouter, Path
from pydantic import BaseModel, ConfigDict, Field

LARGEST_NUMBER = 2**63 - 1

Number = Annotated[int, Path(ge=1, le=LARGEST_NUMBER)]
Words = Annotated[str, Field(max_length=256, pattern=r"^[^\x00]*$")]


class Order(BaseModel):
    """A mistyped key is an error, never a default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Reason(Order):
    reason: Words = Field(description="For the audit trail.")


class Done(BaseModel):
    message: str = Field(description="What happened, in words.")
    ok: bool = Field(default=True, description="False if a peer does not answer, or may still have a withdrawn result.")


class Problem(BaseModel):
    detail: str = Field(description="The cause and the cure.")


def api_router(tag: str, prefix: str = "") -> APIRouter:
    return APIRouter(
        prefix=f"/api/v1{prefix}",
        tags=[tag],
        responses={"4XX": {"model": Problem, "description": "Refused"}},
        generate_unique_id_function=lambda route: route.name,
    )
