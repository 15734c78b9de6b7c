"""The tools' arguments. Rules see them as written, so a name has one spelling, and any other is refused."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema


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
WorkloadKind = Annotated[
    Literal["", "Deployment", "StatefulSet", "DaemonSet"], WithJsonSchema({"type": "string"})
]
Image = Annotated[
    str, shaped(r"\w[\w./:@-]*", 'write an image such as "shop/web:1.4", with no spaces', optional=True)
]
TemplateId = Annotated[
    str, shaped(r"t[0-9a-f]{8}", "give rollout.template from kubernetes_get", optional=True)
]
Target = Annotated[
    str,
    shaped(r"[1-9]\d*|t[0-9a-f]{8}", "give a revision's number", optional=True),
    BeforeValidator(str),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "integer"}]}),
]
Resources = Annotated[
    dict[
        Annotated[str, shaped(r"(?:limits|requests)\.[\w./-]+", 'write a key such as "limits.memory"')],
        Annotated[str, shaped(r"none|[\d.]+[a-zA-Z]{0,2}", 'write an amount such as "512Mi", or "none"')],
    ],
    WithJsonSchema({"type": "object"}),
]
Shortfalls = Annotated[
    dict[Annotated[str, shaped(rf"\w+/{NAME}/[\w.:-]+", "leave it out: it is for a drain's own check")], int],
    WithJsonSchema({"type": "object"}),
]
Replicas = Annotated[int, Field(ge=0, le=10_000), WithJsonSchema({"type": "integer"})]
Expected = Annotated[int | None, WithJsonSchema({"type": "integer"})]
Page = Annotated[int, Field(ge=1, le=10_000), WithJsonSchema({"type": "integer"})]
KindName = Annotated[str, shaped(r"\s*[\w.-]+\s*", 'write one kind, such as "pods", and give a name apart')]
