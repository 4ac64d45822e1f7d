"""An annotation file, parsed at most once however many formats ask whether it is theirs."""

import io
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mklseg.files.text import decode, lines_of
from mklseg.rows.ids import clean_id, without_extension
from mklseg.support.errors import DataError
from mklseg.support.lazy import cached_property

_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*encoding\s*=\s*['\"]([\w.-]+)")
_PLAIN = (".txt", ".csv", ".tsv")
_PADDING = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte order marks and blanks


def _parsed_xml(content: bytes) -> ElementTree.Element:
    declared = _DECLARED_ENCODING.search(content[:200])
    try:
        if declared:  # Python's parser itself reads no multi-byte encoding but Unicode's
            with suppress(UnicodeError):
                return ElementTree.fromstring(
                    content.removeprefix(b"\xef\xbb\xbf").decode(declared[1].decode()).strip()
                )
        return ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise DataError(f"is not valid XML ({error}); export it again, as UTF-8") from None


@dataclass(frozen=True)
class Document:
    """A file's content, seen as JSON, as XML or as text. Call inside `errors.about`.

    `description` is the file, such as `data.yaml`, by which the user named the data set that this one belongs to.
    """

    path: Path
    content: bytes
    description: Path | None = None

    @cached_property
    def _start(self) -> bytes:
        """The first letter, which tells JSON and XML, unless the name says that this is plain text."""
        return b"" if self.path.suffix.lower() in _PLAIN else self.content[:200].lstrip(_PADDING)[:1]

    @cached_property
    def json(self) -> Any:
        """The parsed content, or None if it is not meant as JSON."""
        if self._start not in (b"{", b"[") and self.path.suffix.lower() != ".json":
            return None
        try:
            return json.loads(self.content)
        except (ValueError, RecursionError) as error:
            raise DataError(f"is not valid JSON ({error}); export it again") from None

    @cached_property
    def xml(self) -> ElementTree.Element:
        """The root element, which is nameless and empty if the file is not meant as XML."""
        if self._start != b"<" and self.path.suffix.lower() != ".xml":
            return ElementTree.Element("")
        return _parsed_xml(self.content)

    @cached_property
    def head(self) -> str:
        """The first line that is neither empty nor a comment, as far as it is ASCII."""
        lines = self.content[:4096].lstrip(_PADDING).replace(b"\0", b"").decode("ascii", "replace").splitlines()
        return next((line.strip() for line in lines if line.strip() and not line.startswith(("# ", "```"))), "")

    @cached_property
    def text(self) -> str:
        """The content as text."""
        return decode(io.BytesIO(self.content))

    def lines(self) -> list[tuple[int, str]]:
        """The lines that are neither empty nor comments, trimmed, with their numbers."""
        numbered = enumerate(map(str.strip, lines_of(self.text)), 1)
        return [(number, line) for number, line in numbered if line and not line.startswith("#")]

    def has_keys(self, *keys: str) -> bool:
        """Whether it is a JSON object with all these keys."""
        return isinstance(self.json, dict) and self.json.keys() >= set(keys)

    def beside(self, name: object) -> str:
        """The full path of an image that this file names, if the name counts from this file's folder."""
        return clean_id(os.path.abspath(self.path.parent / clean_id(str(name).strip())))

    def own_names(self, stated: object = None) -> list[str]:
        """Guesses at the image of a file that annotates just one.

        The file's own name comes first, since the name `stated` inside goes stale when both files are renamed.
        """
        own = self.beside(self.path.stem)
        if not stated:
            return [own]
        inside = self.beside(stated)
        file_name = inside.rpartition("/")[2]
        if without_extension(file_name) == self.path.stem:
            return [inside, self.beside(file_name), own]
        return [own, inside]
