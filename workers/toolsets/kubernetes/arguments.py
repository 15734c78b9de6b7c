"""The tools' arguments. Rules see them as written, so a name has one spelling, and any other is refused."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, WithJsonSchema


def shaped(pattern: str, advice: str, *, optional: bool = False) -> AfterValidator:
    """Unlike a pattern in the schema, this costs the model no tokens."""

    def check(written: str) -> str:
        if (written or not optional) and (len(written) > 500 or not re.fullmatch(pattern, written, re.ASCII)):
            raise ValueError(advice)
        return written

    return AfterValidator(check)


NAME = r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?"
BARE = 'write the name alone, in lower case and with no spaces, such as "web"'

Name = Annotated[str, shaped(NAME, BARE)]
OptionalName = Annotated[str, shaped(NAME, BARE, optional=True)]
AnyName = Annotated[str, shaped(r"\w[\w.:@-]*", 'write the name alone, such as "web"', optional=True)]
Page = Annotated[int, Field(ge=1, le=10_000), WithJsonSchema({"type": "integer"})]
KindName = Annotated[str, shaped(r"\s*[\w.-]+\s*", 'write one kind, such as "pods", and give a name apart')]
