"""Reading Pfam's clans from Pfam-A.hmm.dat."""

import re

from gpubio.hmmsearch.data.profiles import Clans
from gpubio.hmmsearch.reading import formats
from gpubio.runtime.errors import InputError, quoted
from gpubio.runtime.files.file_types import hint_on
from gpubio.runtime.files.paths import AnyPath, is_path
from gpubio.runtime.files.streams import decoded, open_stream

_ADVICE = "Give Pfam-A.hmm.dat, from the same release of Pfam as the profiles."
_FACT = re.compile(r"^#=GF[ \t]+(ID|CL|NE)[ \t]+(\S+)", re.MULTILINE)


def clans_from(source: AnyPath | Clans) -> Clans:
    if isinstance(source, Clans):
        return source
    if not is_path(source):
        raise InputError(f"clans is {quoted(source)}, which is not a path. {_ADVICE}")
    with open_stream(source) as stream:
        if not re.match(rb"\s*(# STOCKHOLM.*\s+)?#=GF\s+ID\s", formats.unix_lines(stream.head[:4096])):
            raise InputError(f"{stream.name} does not describe Pfam's families.{hint_on(stream.head)} {_ADVICE}")
        text = decoded(formats.unix_lines(stream.whole(formats.LONGEST_RECORD, "for a file of clans")))
    if not text.rstrip().endswith("\n//"):
        raise InputError(f"{stream.name} is cut short: it has no closing '//' line. Copy or download the file again.")
    clans = Clans(stream.name, {}, set())
    family = ""
    for tag, word in _FACT.findall(text):
        if tag == "ID":
            family = word
            clans.of_family.setdefault(family, "")
        elif tag == "CL":
            clans.of_family[family] = word
        else:
            clans.nested.add(frozenset((family, word)))
    return clans


def require_known(clans: Clans, names: list[str]) -> None:
    """Refuse clans that name none of these profiles, since no overlap would then be resolved."""
    if clans.of_family.keys().isdisjoint(names):
        raise InputError(f"{clans.name} describes none of the profiles, such as {quoted(names[0])}. {_ADVICE}")
