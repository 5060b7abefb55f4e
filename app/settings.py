"""Every setting, read from PHENOSERVE_* variables."""

import secrets
from pathlib import Path
from typing import Annotated, Any, Literal

from filelock import FileLock
from platformdirs import user_data_path
from pydantic import AnyHttpUrl, BaseModel, ConfigDict, Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from models.floor import COUNT_FLOOR

DEFAULT_PROJECT = "default"
DATABASE_FILE = "phenoserve.db"

Project = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")]
Scope = Literal["lookup", "train", "admin"]
Queue = Literal["training", "short", "reports"]


class Grant(BaseModel):
    """What the members of one of the identity provider's groups may do."""

    model_config = ConfigDict(extra="forbid")

    group: str = Field(min_length=1)
    project: Project = DEFAULT_PROJECT
    scope: Scope


class CdsClient(BaseModel):
    """An EHR that may call the CDS Hooks services."""

    model_config = ConfigDict(extra="forbid")

    issuer: str
    project: Project = DEFAULT_PROJECT
    keys: list[dict[str, Any]] = Field(min_length=1)  # public JSON Web Keys, each with a `kid`
    jku: list[str] = []  # key set URLs that its tokens may name; they are never fetched
    fhir_servers: list[AnyHttpUrl] = []

    @field_validator("keys")
    @classmethod
    def _public(cls, keys: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if any(key.get("kty") not in ("RSA", "EC") or "kid" not in key or "d" in key for key in keys):
            raise ValueError("each key must be a public RSA or EC key with a `kid`")
        return keys


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PHENOSERVE_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("phenoserve"))
    api_key: SecretStr | None = None
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    broker_password: SecretStr | None = None
    count_floor: int = Field(COUNT_FLOOR, ge=1)
    queues: list[Queue] = Field(["training", "short", "reports"], min_length=1)
    lease_seconds: float = Field(30, ge=1)
    job_seconds: float = Field(6 * 3600, gt=0)
    job_megabytes: int | None = Field(None, gt=0)
    rate_limit: int = Field(10_000, ge=1)
    audit_key: SecretStr | None = None
    audit_days: float | None = Field(None, gt=0)
    trusted_proxies: str = "127.0.0.1"
    public_url: AnyHttpUrl | None = None
    cds_clients: list[CdsClient] = []
    cds_origins: list[str] = []
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_groups: list[Grant] = []
    oidc_groups_claim: str = "groups"
    oidc_scopes: str = "openid profile email"
    oidc_audience: str | None = None
    oidc_session_hours: float = Field(8, gt=0, allow_inf_nan=False)
    oidc_issuer: str | None = None  # as text, since tokens must name it to the letter; after what it needs

    @field_validator("oidc_issuer")
    @classmethod
    def _usable_provider(cls, issuer: str | None, given: ValidationInfo) -> str | None:
        if issuer is None:
            if given.data.get("oidc_client_id") or given.data.get("oidc_groups"):
                raise ValueError("set it too, or remove the other PHENOSERVE_OIDC_ settings")
            return None
        url = AnyHttpUrl(issuer)
        if url.scheme != "https" and url.host not in ("localhost", "127.0.0.1", "[::1]"):
            raise ValueError("it must start with https://, unless the provider is on this machine")
        for needed in ("public_url", "oidc_client_id", "oidc_groups"):
            if needed in given.data and not given.data[needed]:
                raise ValueError(f"set PHENOSERVE_{needed.upper()} too")
        return issuer

    @field_validator("cds_clients")
    @classmethod
    def _has_audience(cls, clients: list[CdsClient], given: ValidationInfo) -> list[CdsClient]:
        # The Host header cannot stand in: a token meant for another service would pass under that service's name.
        if clients and not given.data.get("public_url"):
            raise ValueError("set PHENOSERVE_PUBLIC_URL too, since tokens name it as their audience")
        return clients

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().resolve()

    @property
    def database(self) -> str:
        return self.database_url.get_secret_value() if self.database_url else self._sqlite(DATABASE_FILE)

    @property
    def broker(self) -> str:
        url = self.broker_url.get_secret_value() if self.broker_url else self._sqlite("broker.db")
        return f"sqla+{url}" if url.startswith("sqlite") else url

    @property
    def key_file(self) -> Path:
        return self.data_dir / "api-key"

    def pulse_file(self, queue: str) -> Path:
        """Touched by a worker for as long as it is well."""
        return self.own_folder() / f"{queue}.pulse"

    def own_folder(self) -> Path:
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir

    def admin_key(self) -> str:
        if self.api_key:
            return self.api_key.get_secret_value()
        with FileLock(self.own_folder() / "api-key.lock", mode=0o600):
            if not self._own_file(self.key_file.name).read_text().strip():
                self.key_file.write_text(secrets.token_urlsafe(32) + "\n")
            return self.key_file.read_text().strip()

    def _sqlite(self, name: str) -> str:
        return f"sqlite:///{self._own_file(name)}"

    def _own_file(self, name: str) -> Path:
        """Made readable by its owner alone. SQLite gives its side files the same mode."""
        path = self.own_folder() / name
        if not path.exists():  # closing a file that SQLite has open would drop the process's locks on it
            path.touch(mode=0o600)
        return path
