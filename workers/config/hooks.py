"""The [hooks] section."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from workers.config.values import Duration, Section, listed


def function_name(written: str) -> str:
    if not re.fullmatch(r".+\.py:\w+", written.strip()):
        raise ValueError('name a file and a function in it, such as "hooks.py:page_approver"')
    return written.strip()


Functions = Annotated[tuple[Annotated[str, AfterValidator(function_name)], ...], BeforeValidator(listed)]


class HooksConfig(Section):
    before_tool: Functions = ()
    after_tool: Functions = ()
    card_posted: Functions = ()
    card_escalated: Functions = ()
    card_settled: Functions = ()
    run_ended: Functions = ()
    timeout: Duration = 10
