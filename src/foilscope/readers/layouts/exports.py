"""What the exports of several systems have in common."""

import html
import re

from foilscope.readers.text import tidy

_WRAPPED = re.compile(r"<(p|span|div)(?:\s[^<>]*)?>(.+)</\1>", re.IGNORECASE)


def unwrapped(cell: str) -> str:
    """Without the paragraph that an editor puts around a text. Inner tags may tell options apart."""
    text = tidy(cell)
    inner = text
    while (found := _WRAPPED.fullmatch(inner)) and f"</{found[1]}>" not in found[2]:
        inner = found[2].strip()
    return text if inner == text else tidy(html.unescape(inner))
