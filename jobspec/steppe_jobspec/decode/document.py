"""A job as it was written, in the shape of Nomad's JSON."""

from dataclasses import dataclass
from typing import Any

from steppe_jobspec.schema.table import Block
from steppe_jobspec.text.places import Section
from steppe_model.errors import quoted

Diagnostic = tuple[str, str]  # place, message


@dataclass(frozen=True)
class Document:
    """It can hold anything that Nomad reads, whether or not Steppe can run it."""

    data: Section
    # Errors that Nomad reads past, and `data` cannot show. Conversion reports them.
    deferred_errors: tuple[Diagnostic, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()


def new_section(block: Block, place: str, title: str) -> Section:
    """A section with nothing set. The keys of its `places` are the settings that were given."""
    section = Section(place, title)
    section.update(block.blank)
    return section


def title_of(name: str, label: Any, outer: Section | None) -> str:
    """How messages name a block: `group "app"`, or `restart of group "app"`."""
    if label and isinstance(label, str):
        return f"{name} {quoted(label)}"
    return f"{name} of {outer.title}" if outer is not None else name
