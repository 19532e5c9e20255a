"""What lab.toml may set."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from instruments.errors import suggest
from lab.schema.errors import BadInput
from lab.schema.value import Value

FIRST_SETTINGS = """\
# How many shards of a step run at once. Each worker loads its own copy of a model.
workers = 1

# Dollars per hour for each kind of device. A budget in dollars needs these.
[prices]
# cpu = 0.05
# cuda = 2.50

# Who is shown the ledger before each run. Nothing is contacted unless it is named here.
[witness]
# git = "git@example.org:me/ledger.git"
# timestamp = "http://timestamp.identrust.com"
# certificate = "tsa-root.pem"
"""


def _absolute(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError("expected an absolute path")
    return path


class ServeSettings(Value):
    hub: tuple[str, ...] = ()  # Patterns of the hub repositories that agents may name.
    plugins: tuple[str, ...] = ()  # Outside instruments that agents may use.
    secrets: tuple[str, ...] = ()  # The server's variables that a step may name under `secrets`.
    readable: tuple[Annotated[Path, AfterValidator(_absolute)], ...] = ()  # Further folders that the sandbox shows.
    upload_mib: int = Field(default=1024, ge=1)  # This and the rest are for each agent.
    requests_per_minute: int = Field(default=600, ge=1)
    runs: int = Field(default=8, ge=1)


class SandboxSettings(Value):
    """For each sandboxed program. The defaults are in `lab.sandbox.limits`."""

    memory_gib: float | None = Field(default=None, gt=0, le=1e6)
    processes: int | None = Field(default=None, ge=1, le=1 << 22)
    disk_gib: float | None = Field(default=None, gt=0, le=1e9)
    files: int | None = Field(default=None, ge=1)


class QueueSettings(Value):
    """What detached runs may use together. By default, all that the machine has."""

    cores: int | None = Field(default=None, ge=1)
    memory_gib: float | None = Field(default=None, gt=0)
    gpus: int | None = Field(default=None, ge=0)


class RaySettings(Value):
    address: str | None = None
    workers: int = Field(default=2, ge=1, le=1024)
    cores: int = Field(default=1, ge=1)  # For each worker.
    wait_seconds: float = Field(default=300, gt=0)  # For the cluster to find room for a first worker.


class Witnesses(Value):
    """Paths are relative to the lab."""

    git: str | None = Field(default=None, min_length=1)
    timestamp: str | None = None
    certificate: str | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _can_be_checked(self) -> Self:
        if self.timestamp is not None and not self.timestamp.lower().startswith(("http://", "https://")):
            raise ValueError("`timestamp` must be the http or https address of an RFC 3161 authority")
        if (self.timestamp is None) != (self.certificate is None):
            raise ValueError("`timestamp` and `certificate`, the authority's root certificate, go together")
        return self


class Settings(Value):
    workers: int = Field(1, ge=1, le=256)
    prices: dict[str, Annotated[float, Field(ge=0)]] = {}
    serve: ServeSettings = Field(default_factory=ServeSettings)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    queue: QueueSettings = Field(default_factory=QueueSettings)
    ray: RaySettings = Field(default_factory=RaySettings)
    witness: Witnesses = Field(default_factory=Witnesses)


def read_settings(path: Path) -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        place, fix = [str(part) for part in first["loc"]], "Correct that value."
        if first["type"] == "extra_forbidden":
            section: Any = Settings.model_fields[place[0]].annotation if place[1:] else Settings
            fix = suggest(place[-1], section.model_fields)
        raise BadInput(f"{path}: {'.'.join(place)}: {first['msg']}.", fix) from None
    except ValueError as error:
        raise BadInput(f"{path}: {error}.", "Mend it, and save it as UTF-8 TOML.") from None
