"""What each role may do. Releasing is a clinician's act, so an administrator may not."""

from typing import Literal, TypeAlias

UserRole: TypeAlias = Literal["admin", "reviewer", "viewer"]
Right: TypeAlias = Literal["look", "download", "upload", "withdraw", "review", "operate", "audit", "accounts"]

TITLES: dict[UserRole, str] = {"admin": "Administrator", "reviewer": "Clinical reviewer", "viewer": "Read-only"}
RIGHTS: dict[UserRole, frozenset[Right]] = {
    "admin": frozenset({"look", "download", "upload", "withdraw", "operate", "audit", "accounts"}),
    "reviewer": frozenset({"look", "download", "upload", "withdraw", "review"}),
    "viewer": frozenset({"look", "audit"}),
}


def roles_with(right: Right) -> list[UserRole]:
    return [role for role, rights in RIGHTS.items() if right in rights]
