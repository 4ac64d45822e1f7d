"""TOML configs: which channels to make, and which kernel each one gets."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mklseg.files.archive import RESERVED, archive_from, is_archive
from mklseg.files.streams import reading
from mklseg.files.text import decode
from mklseg.kernels.forms import Bank, Form
from mklseg.support import settings
from mklseg.support.errors import OptionError, about, some
from mklseg.support.shipped import SHIPPED

_SECTIONS = ["image", "channels", "bank", "train"]


def shipped_names() -> list[str]:
    """The names that `-c` takes in place of a file."""
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def config_path(name: str) -> str:
    """The file behind `-c NAME|FILE`."""
    if name in shipped_names():
        return str(SHIPPED / f"{name}.toml")
    if not Path(name).exists() and not Path(name).suffix:
        raise OptionError(f"-c {name}: is neither a file nor a shipped config; those are {some(shipped_names(), 20)}")
    return name


@dataclass(frozen=True)
class Config:
    """A config's tables, as they were written."""

    name: str = "the options"
    tables: Mapping[str, Any] = field(default_factory=dict)

    @contextmanager
    def checking(self, section: str) -> Iterator[None]:
        """Name the config and the section in any OptionError raised inside."""
        try:
            yield
        except OptionError as error:
            raise OptionError(f"{self.name}: [{section}]: {error}") from None

    def section(self, name: str, kind: type) -> Any:
        """The table `name` as the dataclass `kind`, whose defaults fill any gaps."""
        with self.checking(name):
            settings.check_keys(self.tables.get(name, {}), settings.names(kind))
            return settings.build(kind, self.tables.get(name, {}))

    @property
    def channels(self) -> Mapping[str, Mapping[str, Any]]:
        """Each channel's table by its name."""
        return self.tables.get("channels", {})

    @property
    def bank(self) -> Bank | None:
        """The kernels to make for each column of a table, if the config asks for that."""
        if "bank" not in self.tables:
            return None
        bank = self.section("bank", Bank)
        if not (bank.widths or bank.degrees) or 0 in bank.widths:
            raise OptionError(f"{self.name}: [bank]: give `widths` above 0, `degrees`, or both")
        return bank

    def form(self, channel: str, base: Mapping[str, Any] | None = None) -> Form:
        """The channel's kernel: what the config says, else what `base` says, else an RBF kernel."""
        table = self.channels.get(channel, {})
        with self.checking(f"channels.{channel}"):
            if "descriptor" not in table:
                settings.check_keys(table, ["descriptor", *settings.names(Form)])
            return settings.build(Form, {"kernel": "rbf", **(base or {}), **table})


def plain(value: Any) -> dict[str, Any]:
    """A dataclass as a table that `settings.build` reads back."""
    return {} if value is None else {key: item for key, item in asdict(value).items() if item is not None}


def check_channel_name(name: str) -> None:
    """Refuse a name that could not be a member of an archive, or an entry of `--channels`."""
    if name in RESERVED or not re.fullmatch(r"[^/\\,\x00-\x1f]+", name):
        raise OptionError(f"{name!r} cannot name a channel: it is reserved, or holds a slash or a comma; rename it")


def read_config(name: str | None) -> Config:
    """Read a shipped config, a TOML file, or the config inside a features archive or a self-contained model."""
    if name is None:
        return Config()
    with reading(config_path(name)) as file:
        if is_archive(file):
            return Config(name, archive_from(file, name).meta.get("config", {}))
        with about(name):
            content = decode(file)
    try:
        config = Config(name, tomllib.loads(content.replace("\r\n", "\n").replace("\r", "\n")))
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{name}: is not valid TOML: {error}") from None
    with config.checking("top level"):
        settings.check_keys(config.tables, _SECTIONS)
        for tables in (config.tables, config.channels):
            for key, table in tables.items():
                if not isinstance(table, dict):
                    raise OptionError(f"{key} must be a table, such as [channels.NAME]")
        for channel in config.channels:
            check_channel_name(channel)
    return config
