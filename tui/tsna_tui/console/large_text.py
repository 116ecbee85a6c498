"""Text in large letters, drawn with half blocks."""

from functools import lru_cache

lazy from PIL import Image, ImageDraw, ImageFont

_FONT_SIZES = (20, 14, 12, 10)
# Indexed by the upper pixel plus twice the lower pixel.
_HALF_BLOCKS = " ▀▄█"


def _render_lines(text: str, font_size: int) -> list[str]:
    font = ImageFont.load_default(font_size)
    image = Image.new("1", ((len(text) + 1) * font_size, 2 * font_size))
    ImageDraw.Draw(image).text((0, 0), text, font=font, fill=1)
    left, top, right, bottom = image.getbbox() or (0, 0, 0, 0)
    return [
        "".join(
            _HALF_BLOCKS[bool(image.getpixel((x, y))) + 2 * bool(image.getpixel((x, y + 1)))]
            for x in range(left, right)
        )
        for y in range(top, bottom, 2)
    ]


@lru_cache(maxsize=16)
def render_large_text(text: str, width: int, height: int) -> str:
    """Render `text` in capitals at the largest size that fits, or return "" if none fits or it is not ASCII."""
    if text.isascii() and len(text) < width:
        for font_size in _FONT_SIZES:
            lines = _render_lines(text.upper(), font_size)
            if lines and len(lines) <= height and len(lines[0]) <= width:
                return "\n".join(lines)
    return ""
