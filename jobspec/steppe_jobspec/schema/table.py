"""What the table is made of."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from steppe_model.base import Record
from steppe_model.validation.unsupported import FEATURES


class Kind(Enum):
    TEXT = auto()
    INTEGER = auto()
    NUMBER = auto()
    FLAG = auto()
    DURATION = auto()
    TEXTS = auto()
    INTEGERS = auto()
    MAP = auto()  # of text
    ELEMENTS = auto()  # a list of maps of text
    DEPENDENCIES = auto()  # a list of names, or of a name with a condition
    HEADERS = auto()  # a map of lists of text
    OPAQUE = auto()  # a map of anything, such as a driver's settings
    ANYTHING = auto()
    ONE = auto()  # a block that comes at most once
    MANY = auto()  # a list of blocks
    NAMED = auto()  # a map of blocks by label


MAPS = (Kind.MAP, Kind.HEADERS, Kind.OPAQUE)
BLOCKS = (Kind.ONE, Kind.MANY, Kind.NAMED)
_ZEROS = {Kind.TEXT: "", Kind.INTEGER: 0, Kind.FLAG: False, Kind.DURATION: 0}
_BY_BLOCK = object()


@dataclass(frozen=True)
class Refused:
    """Steppe lacks it. Empty and `harmless` values ask for nothing, and pass."""

    advice: str
    harmless: tuple[Any, ...] = ()


def refused_feature(feature: str, *harmless: Any) -> Refused:
    """Refuses a setting for a feature that validation's table names."""
    return Refused(FEATURES[feature].instead, harmless)


@dataclass(frozen=True)
class Ignored:
    """It changes nothing about how a job runs, in Nomad either. A value gets a warning."""

    reason: str


class Unmapped(Enum):
    CUSTOM = auto()  # it has no one field in the record, and code places it
    BOOKKEEPING = auto()  # a cluster adds it; it is tolerated and never read


CUSTOM, BOOKKEEPING = Unmapped.CUSTOM, Unmapped.BOOKKEEPING
Target = str | Refused | Ignored | Unmapped  # where a value goes; text names the record's field


@dataclass(frozen=True)
class Setting:
    kind: Kind
    name: str  # in HCL; empty if only JSON has it
    key: str  # in JSON; empty if only HCL has it
    target: Target
    block: "Block | None" = None
    blank: Any = _BY_BLOCK  # what Nomad prints when it is not set
    preset: Any = None  # what Nomad's HCL reader fills in
    required: bool = False
    printed_blank: bool = True


class Block:
    """`label` is the setting that the HCL label fills. With `zeros`, unset means zero, not null."""

    def __init__(
        self,
        record: type[Record] | None,
        *settings: Setting,
        label: Setting | None = None,
        zeros: bool = False,
    ) -> None:
        self.record = record
        self.label = label
        self.settings = (label, *settings) if label and label not in settings else settings
        self.by_name = {setting.name: setting for setting in settings if setting.name}
        self.by_key = {setting.key: setting for setting in self.settings if setting.key}
        self.by_folded_key = {key.lower(): setting for key, setting in self.by_key.items()}
        self.by_field = {s.target: s for s in self.settings if isinstance(s.target, str)}
        self.blank = {key: _blank(s, zeros) for key, s in self.by_key.items() if s.printed_blank}


def _blank(setting: Setting, zeros: bool) -> Any:
    if setting.blank is not _BY_BLOCK:
        return setting.blank
    return _ZEROS.get(setting.kind) if zeros else None


def setting(kind: Kind, name: str, key: str | None, target: Target | None, **more: Any) -> Setting:
    """The key defaults to the name in CamelCase, and the record's field to the name."""
    key = name.title().replace("_", "") if key is None else key
    return Setting(kind, name, key, target or name, **more)


class _SettingFactory:
    def __init__(self, kind: Kind) -> None:
        self._kind = kind

    def __call__(
        self, name: str, key: str | None = None, to: Target | None = None, **more: Any
    ) -> Setting:
        return setting(self._kind, name, key, to, **more)


class _BlockFactory:
    def __init__(self, kind: Kind) -> None:
        self._kind = kind

    def __call__(
        self, name: str, key: str, block: Block, to: Target | None = None, **more: Any
    ) -> Setting:
        return setting(self._kind, name, key, to, block=block, **more)


text, integer, flag = (
    _SettingFactory(Kind.TEXT),
    _SettingFactory(Kind.INTEGER),
    _SettingFactory(Kind.FLAG),
)
duration, texts, integers = (
    _SettingFactory(Kind.DURATION),
    _SettingFactory(Kind.TEXTS),
    _SettingFactory(Kind.INTEGERS),
)
text_map, headers, opaque = (
    _SettingFactory(Kind.MAP),
    _SettingFactory(Kind.HEADERS),
    _SettingFactory(Kind.OPAQUE),
)
number = _SettingFactory(Kind.NUMBER)
elements, dependencies = _SettingFactory(Kind.ELEMENTS), _SettingFactory(Kind.DEPENDENCIES)
one, many, named = _BlockFactory(Kind.ONE), _BlockFactory(Kind.MANY), _BlockFactory(Kind.NAMED)


def bookkeeping(key: str, blank: Any = None, *, printed: bool = True) -> Setting:
    return Setting(Kind.ANYTHING, "", key, BOOKKEEPING, blank=blank, printed_blank=printed)
