"""Parsing SBML with libSBML. Most published files fail its validation, so only damage is an error."""

import re
from dataclasses import dataclass
from typing import Any
from xml.parsers import expat

from gpubio.runtime.compute import host
from gpubio.runtime.errors import InputError

DEEPEST = 1000  # libSBML recurses, and much deeper nesting overflows its stack
BYTES_PER_ELEMENT = 2000  # that libSBML may take


def parse_sbml(text: str, name: str) -> Any:
    """Return a libSBML document. Keep it while its parts are in use, since it owns their memory."""
    try:
        import libsbml
    except ImportError:
        raise InputError(f"Reading {name} needs libSBML: pip install python-libsbml") from None

    # The text is decoded by now, so the file's own declaration may be wrong. Line numbers are kept.
    text = '<?xml version="1.0" encoding="UTF-8"?>' + re.sub(r"^(\s*)<\?xml\s[^>]*>", r"\1", text)
    _SizeCheck(name).run(text)
    document = libsbml.readSBMLFromString(text)
    # libSBML logs these and carries on, with a 0 for the number or without part of the formula.
    math_errors = (libsbml.InvalidMathElement, libsbml.FailedMathMLReadOfDouble, libsbml.FailedMathMLReadOfInteger)
    for error in map(document.getError, range(document.getNumErrors())):
        where = f"{name}, line {error.getLine()}"
        problem = error.getShortMessage().rstrip(".")
        if error.getErrorId() in math_errors:
            raise InputError(f"{where}: the formula is damaged ({problem}).")
        if error.isXML() and document.getModel() is None:
            raise InputError(f"{where}: the XML is damaged or cut short ({problem}).")
    return document


@dataclass(slots=True)
class _Element:
    children: int = 0
    height: int = 0
    """The number of levels in its tallest child."""
    is_sum_or_product: bool = False
    """libSBML nests the terms of a sum or a product, one level for each."""


class _SizeCheck:
    """A first pass that refuses XML on which libSBML would run out of stack or memory, which ends the process."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._open = [_Element()]
        self._room = host.available_memory() // BYTES_PER_ELEMENT
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.StartDoctypeDeclHandler = self._doctype

    def run(self, text: str) -> None:
        try:
            self._parser.Parse(text, True)
        except expat.ExpatError as error:
            raise self._refusal(f"the XML is damaged or cut short ({expat.ErrorString(error.code)}).") from None

    def _doctype(self, name: str, system: str | None, public: str | None, has_declarations: int) -> None:
        if has_declarations:
            raise self._refusal("its DOCTYPE declares entities or defaults, which SBML does not use. Remove it.")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._room -= 1
        if self._room < 0:
            raise self._refusal("the XML has too many elements for the free memory. Export it without annotations.")
        self._require_shallow(len(self._open))
        if tag.endswith(("plus", "times")):
            self._open[-1].is_sum_or_product = True
        self._open.append(_Element())

    def _end(self, tag: str) -> None:
        element = self._open.pop()
        height = element.height + (element.children if element.is_sum_or_product else 1)
        self._require_shallow(height)
        parent = self._open[-1]
        parent.children += 1
        parent.height = max(parent.height, height)

    def _require_shallow(self, levels: int) -> None:
        if levels > DEEPEST:
            raise self._refusal(
                f"the XML is nested over {DEEPEST:,} deep, where each term of a sum or product counts. Simplify it."
            )

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self._name}, line {self._parser.CurrentLineNumber}: {problem}")
