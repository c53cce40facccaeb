"""The config file. Environment variables such as JAWNODE_DICOM__PORT override it."""

import codecs
import re
import tomllib
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, SecretStr, StringConstraints, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from dicom_io.errors import JawnodeError
from dicom_io.findings import ON_REQUEST, ObjectKind
from node.config.audit import Audit
from node.config.errors import explain, syntax_hint
from node.config.network import DicomProtocols, Host, LocalPath, PeerProtocols, Tls, WebProtocols
from node.config.rules import Kind, Policy, Section
from node.config.sign_on import SignOn

TEMPLATE = Path(__file__).with_name("template.toml")

AeTitle = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=16, pattern=r"^[ -\[\]-~]+$")
]
Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[float, Field(ge=0, le=86400)]
Days = Annotated[float, Field(gt=0, le=36500)]


class ConfigError(JawnodeError):
    """The config file is missing or wrong."""


class Dicom(DicomProtocols):
    ae_title: AeTitle = "JAWNODE"
    host: Host = "127.0.0.1"
    port: Port = 11112


class Web(WebProtocols):
    host: Host = "127.0.0.1"
    port: Port = 8080
    hsts_days: Annotated[int, Field(ge=0, le=3650)] = 365


class Peer(PeerProtocols):
    ae_title: AeTitle
    host: Host
    port: Port | None = None
    accept_from: bool = False
    also_sends_from: tuple[IPv4Network | IPv6Network, ...] = ()
    results_to: tuple[AeTitle, ...] | None = None
    objects: Annotated[frozenset[ObjectKind], Field(min_length=1)] | None = None

    def takes(self, kind: ObjectKind) -> bool:
        return kind not in ON_REQUEST if self.objects is None else kind in self.objects

    def requires(self, kind: ObjectKind) -> bool:
        """Unless the site lists them, the kinds that many a PACS does not know are only offered."""
        return kind in (self.objects or ("seg", "sr", "sc"))

    @property
    def destinations(self) -> tuple[str, ...]:
        return (self.ae_title,) if self.results_to is None else self.results_to


class Runtime(Section):
    use: Literal["auto", "tensorrt", "torch", "openvino"] = "auto"
    gpus: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)] | None = None


class Limits(Section):
    min_free_gb: Annotated[float, Field(ge=0, le=1e6)] = 1
    max_instances_per_study: Annotated[int, Field(ge=1, le=10**9)] = 50_000


class Retention(Section):
    """Unless the site says so, only images that no pipeline takes are removed."""

    images_days: Days | None = None
    results_days: Days | None = None
    refused_days: Days = 90  # the least for a study with a refused or failed series
    unused_hours: Annotated[float, Field(ge=0, le=24 * 36500)] = 1

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.results_days and not (self.images_days and self.images_days <= self.results_days):
            raise ValueError("results_days needs an images_days too, of the same number of days or fewer")
        return self


def _postgresql_url(url: SecretStr) -> SecretStr:
    pattern = r"postgres(ql)?(\+psycopg)?://([^@/]*@)?(\[.*\]|[^:@/]*)(:\d+)?/[^/?]+(\?.*)?"
    if not re.fullmatch(pattern, url.get_secret_value()):
        raise ValueError("write it as postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for @ and %2F for /")
    return url


class Config(BaseSettings, Policy):
    model_config = SettingsConfigDict(frozen=True, extra="forbid", env_prefix="JAWNODE_", env_nested_delimiter="__")

    data_dir: LocalPath = Path("jawnode-data")
    database_url: Annotated[SecretStr, AfterValidator(_postgresql_url)] | None = None
    takeover_seconds: Annotated[Seconds, Field(ge=2)] = 30
    settle_seconds: Seconds = 5
    incomplete_wait_seconds: Seconds = 60
    series_timeout_seconds: Annotated[Seconds, Field(gt=0)] | None = None
    dicom: Dicom = Dicom()
    web: Web = Web()
    tls: Tls | None = None
    sign_on: SignOn | None = None
    audit: Audit = Audit()
    limits: Limits = Limits()
    retention: Retention = Retention()
    runtime: Runtime = Runtime()
    models: dict[Kind, LocalPath] = {}
    peers: tuple[Peer, ...] = ()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @model_validator(mode="after")
    def _check_routes(self) -> Self:
        titles = [peer.ae_title for peer in self.peers]
        if repeated := {title for title in titles if titles.count(title) > 1}:
            raise ValueError(f"the peer {min(repeated)} is listed twice")
        for peer in self.peers:
            for title in peer.destinations if peer.accept_from else ():
                if title not in self.destinations:
                    raise ValueError(
                        f"results of {peer.ae_title} go to {title}, which needs a [[peers]] entry with a port"
                    )
        return self

    @property
    def destinations(self) -> dict[str, Peer]:
        return {peer.ae_title: peer for peer in self.peers if peer.port or peer.stow_url}

    @property
    def requested_objects(self) -> frozenset[ObjectKind]:
        """Of the kinds that are made only on request, those that some destination lists."""
        return frozenset(kind for kind in ON_REQUEST for peer in self.destinations.values() if peer.takes(kind))

    def withheld_from(self, kind: ObjectKind) -> frozenset[str]:
        getters = [peer for peer in self.destinations.values() if peer.takes(kind)]
        kinds = {other for other in get_args(ObjectKind) for peer in getters if not peer.takes(other)}
        return frozenset({*kinds, *("planning" for peer in getters if not peer.planning_shapes)})

    @property
    def server(self) -> str | None:
        """The PostgreSQL URL, with its password."""
        return self.database_url.get_secret_value() if self.database_url else None

    @property
    def engine_folder(self) -> Path:
        return self.data_dir / "engines"


def load_config(path: Path) -> Config:
    """Relative paths in the file start at the file's own folder."""
    try:
        content = path.read_bytes()
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
        settings = tomllib.loads(text)
        if reserved := [key for key in settings if key.startswith("_")]:  # these would steer pydantic-settings
            raise ConfigError(f"{path} has mistakes:\n  {reserved[0]}: unknown setting")
        config = Config(**settings)
    except FileNotFoundError as error:
        raise ConfigError(
            f"{path} does not exist. Write one with `jawnode init`, or name yours with --config."
        ) from error
    except UnicodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it again with UTF-8 as the encoding.") from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. {syntax_hint(str(error), text)}") from error
    except ValidationError as error:
        raise ConfigError("\n  ".join([f"{path} has mistakes:", *explain(error, Config)])) from error
    except SettingsError as error:
        raise ConfigError(f"A JAWNODE_ variable for a whole section or list must hold JSON: {error}.") from error
    folder = path.resolve().parent
    bundles = {kind: folder / bundle.expanduser() for kind, bundle in config.models.items()}
    placed = {
        "data_dir": folder / config.data_dir.expanduser(),
        "models": bundles,
        "tls": config.tls and config.tls.within(folder),
        "sign_on": config.sign_on and config.sign_on.within(folder),
        "audit": config.audit.within(folder),
        "peers": tuple(peer.within(folder) for peer in config.peers),
    }
    return config.model_copy(update=placed)


def load_or_default(path: Path | None, *, optional: bool = False) -> Config:
    """For commands that work without a config. They keep engines and added models in the user's cache."""
    if path is None or (optional and not path.exists()):
        return Config(data_dir=Path.home() / ".cache" / "jawnode")
    return load_config(path)
