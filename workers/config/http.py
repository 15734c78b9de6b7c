"""A [tools.http.NAME] section."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from workers.base import Json
from workers.config.headers import Header
from workers.config.params import BRACES, is_list, names_in, usable_param
from workers.config.values import Duration, Section, web_address

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[ -~]*")
MANAGED_HEADERS = {"content-length", "transfer-encoding", "accept-encoding"}

Method = Annotated[
    Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda method: str(method).strip().upper()),
]


def url_template(url: str) -> str:
    parts = urlsplit(url)
    if re.search("[{}]", parts.netloc or url):
        raise ValueError("write out the scheme, host and port; parameters may only follow the next /")
    if re.search(r"[\s#\\]", url) or not url.isprintable():
        raise ValueError("percent-encode any space, # or backslash in the address")
    if {".", ".."} & set(parts.path.split("/")):
        raise ValueError("write the path without . and ..")
    return web_address(url)


def usable_headers(headers: dict[str, str | Header]) -> dict[str, str | Header]:
    for name, header in headers.items():
        text = header if isinstance(header, str) else header.prefix
        if not HEADER_NAME.fullmatch(name) or not HEADER_VALUE.fullmatch(text):
            raise ValueError(f"write the header {name!r} in ASCII on one line, with no space in its name")
        if name.lower() in MANAGED_HEADERS:
            raise ValueError(f"Nod sets {name} itself; remove it")
        if isinstance(header, str) and name.lower() in ("authorization", "proxy-authorization", "cookie"):
            raise ValueError(f'cards show fixed headers; write {name} = {{ env = "VARIABLE" }} instead')
    return headers


def strings_in(template: object) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from strings_in(part)


class HttpConfig(Section):
    description: str = Field(min_length=1)
    method: Method = "GET"
    url: Annotated[str, AfterValidator(url_template)]
    query: dict[str, str | bool | int | float] = Field(default_factory=dict)
    body: JsonValue = None
    params: dict[str, Annotated[Json, AfterValidator(usable_param)]] = Field(default_factory=dict)
    headers: Annotated[dict[str, str | Header], AfterValidator(usable_headers)] = Field(default_factory=dict)
    timeout: Duration | None = None

    @model_validator(mode="after")
    def usable_templates(self) -> Self:
        used = {key: names_in([*strings_in(getattr(self, key))]) for key in ("url", "query", "body")}
        for key, names in used.items():
            if unknown := sorted(names - self.params.keys()):
                raise ValueError(f"{{{unknown[0]}}} in {key} is not in params; declare it there, or {BRACES}")
        if unused := sorted(set(self.params).difference(*used.values())):
            raise ValueError(f"params.{unused[0]} is never used; put it in url, query or body, or remove it")
        for name in sorted(used["url"]):
            param = self.params[name]
            if is_list(param) or (param.get("optional") and "default" not in param):
                raise ValueError(f"{{{name}}} in url needs exactly one value; move it to query")
        if self.body is not None and self.method in ("GET", "HEAD"):
            raise ValueError(f'{self.method} sends no body; set another method, such as "POST"')
        try:
            json.dumps(self.body, allow_nan=False)
        except ValueError:
            raise ValueError("body holds inf or nan, which JSON lacks; remove it") from None
        return self
