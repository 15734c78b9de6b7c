"""Showing text so that what is read is what is there."""

BRACKETS = (0x27E8, 0x27E9)
VARIATION_SELECTORS = (*range(0x180B, 0x1810), *range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0))
# Letters, marks and symbols by category, yet drawn as nothing.
BLANKS = (0x034F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0, 0xFFFC, 0x16FE4, 0x1D159)
PRINTABLE_BUT_ESCAPED = frozenset(map(chr, BRACKETS + VARIATION_SELECTORS + BLANKS))


def visible(text: str) -> str:
    """Spells out each character that cannot be seen. Distinct texts stay distinct."""
    hidden = (char for char in set(text) - {"\n"} if not char.isprintable() or char in PRINTABLE_BUT_ESCAPED)
    return text.translate({ord(char): f"⟨U+{ord(char):04X}⟩" for char in hidden})


def escape(text: str) -> str:
    """For mrkdwn and top-level text. A mrkdwn object also needs `verbatim`, or a bare @here pings."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
