"""One domain's alignment to its profile, in blocks."""

from gpubio.hmmsearch.candidates import Candidates
from gpubio.hmmsearch.records import ANNOTATIONS, DomainRecord
from gpubio.hmmsearch.reports.text import right, size

_FEWEST_COLUMNS = 40


def of_domain(found: Candidates, index: int, width: int) -> str:
    pair = found.pairs[found.pair_of_domain[index]]
    domain = DomainRecord(*found.domains[index].item())
    return blocks(domain, found.profiles["name"][pair["profile"]], pair["name"], width)


def blocks(domain: DomainRecord, profile: str, target: str, width: int) -> str:
    """A ``width`` of 0 is unlimited."""
    *annotations, consensus, matches, residues, posteriors = domain.lines.split("\0")
    tags = [tag for tag, flag in ANNOTATIONS.items() if domain.annotations & flag]
    tagged = sorted(zip(tags, annotations, strict=True), key=lambda line: line[0] != "CS")
    names = max(size(profile), size(target))
    digits = len(str(max(domain.profile_to, domain.ali_to)))
    profile = right(profile, names)
    target = right(target, names)
    margin = " " * (names + digits + 4)
    step = max(width - names - 2 * digits - 5, _FEWEST_COLUMNS) if width else len(consensus)
    node = domain.profile_from
    position = domain.ali_from
    parts = []
    for start in range(0, len(consensus), step):
        part = slice(start, start + step)
        above = consensus[part]
        below = residues[part]
        next_node = node + len(above) - above.count(".")
        next_position = position + len(below) - below.count("-")
        first, last = (position, str(next_position - 1).ljust(digits)) if next_position > position else ("-", "-")
        parts.append(
            "".join([f"{margin}{line[part]} {tag}\n" for tag, line in tagged])
            + f"  {profile} {node:>{digits}} {above} {next_node - 1:<{digits}}\n{margin}{matches[part]}\n"
            f"  {target} {first:>{digits}} {below} {last:>{digits}}\n{margin}{posteriors[part]} PP\n"
        )
        node = next_node
        position = next_position
    return "\n".join(parts)
