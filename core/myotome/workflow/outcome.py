"""What a step reports when it ends."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Outcome:
    """`summary` is a sentence for the user, `failures` the reason for each case or file that failed.

    `data` holds JSON values for the caller, such as the id of a new model.
    """

    summary: str
    failures: dict[str, str] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
