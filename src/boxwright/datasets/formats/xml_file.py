"""Parsing users' XML files within limits."""

import io
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from boxwright.errors import FileError

MAX_XML_DEPTH = 32


def parse_xml(content: bytes, file: str) -> Element:
    """The root element. Tags are put in lower case, without their namespace."""
    depth = 0
    try:
        for event, element in iterparse(io.BytesIO(content.lstrip()), ("start", "end")):
            depth += 1 if event == "start" else -1
            element.tag = element.tag.rpartition("}")[2].lower()
            if depth > MAX_XML_DEPTH:
                cause = f"is nested more than {MAX_XML_DEPTH} levels deep"
                raise FileError(file, cause, "Check the file")
    except DefusedXmlException:
        cause = "defines XML entities, which are never expanded"
        raise FileError(file, cause, "Remove its DOCTYPE") from None
    except FileError:
        raise
    except (ParseError, LookupError, ValueError) as error:
        line = getattr(error, "position", (None,))[0]
        cure = "Correct it, and save it as UTF-8"
        raise FileError(file, f"is not valid XML ({error})", cure, line) from None
    root: Element = element  # The last element to end.
    return root


def text_of(element: Element, path: str) -> str:
    """The text of the first element at `path`, or "" if there is none."""
    return (element.findtext(path) or "").strip()
