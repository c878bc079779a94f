"""An Ogg file's pages. They show damage that libsndfile passes over, and are far quicker to read than to decode."""

from pathlib import Path

OGG_MARK = b"OggS\0"
OGG_PAGE_BYTES = 1 << 16  # at most
OGG_HEADER_BYTES = 27
OGG_LAST_PAGE = 4  # a flag in the sixth byte


def is_ogg(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(OGG_MARK)) == OGG_MARK


def page_end(content: bytes, start: int) -> int:
    """Beyond the content, if the page is cut off."""
    sizes = start + OGG_HEADER_BYTES
    body = sizes + sum(content[sizes - 1 : sizes])
    return body + sum(content[sizes:body])


def lacks_last_page(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - OGG_PAGE_BYTES))
        tail = file.read()
    start = tail.rfind(OGG_MARK)
    return start < 0 or page_end(tail, start) > len(tail) or not tail[start + 5] & OGG_LAST_PAGE


def find_broken_page(path: Path) -> str | None:
    """What is wrong, unless each page follows the one before, up to the last or to the file's end."""
    content, start = path.read_bytes(), 0
    while start < len(content):
        if (end := page_end(content, start)) > len(content):
            return "its end is cut off"
        if not content.startswith(OGG_MARK, start):
            return f"it is damaged near byte {start:,}"
        start = len(content) if content[start + 5] & OGG_LAST_PAGE else end
    return None
