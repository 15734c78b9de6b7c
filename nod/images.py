"""Which images a model can be shown."""

import re

MAX_IMAGE_BYTES = 3_500_000
MAX_PIXELS = 8000  # on a side; a provider refuses the whole request for one larger image
SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
TOO_LARGE = f"an image may have at most {MAX_IMAGE_BYTES / 1e6} MB, and {MAX_PIXELS} pixels on a side"


def image_type(data: bytes) -> str:
    return next((kind for kind, signature in SIGNATURES.items() if re.match(signature, data)), "")


def too_large(data: bytes) -> bool:
    # A screenshot of a whole page is a PNG, whose header gives its width and height.
    sides = (data[16:20], data[20:24]) if image_type(data) == "image/png" else ()
    return len(data) > MAX_IMAGE_BYTES or any(int.from_bytes(side) > MAX_PIXELS for side in sides)
