"""Every setting, read from PHENOSERVE_* variables."""

import secrets
from pathlib import Path

from filelock import FileLock
from platformdirs import user_data_path
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PHENOSERVE_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("phenoserve"))
    api_key: SecretStr | None = None
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None
    count_floor: int = Field(11, ge=1)
    lease_seconds: float = Field(30, ge=1)

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().resolve()

    @property
    def database(self) -> str:
        return self.database_url.get_secret_value() if self.database_url else self._sqlite("phenoserve.db")

    @property
    def broker(self) -> str:
        url = self.broker_url.get_secret_value() if self.broker_url else self._sqlite("broker.db")
        return f"sqla+{url}" if url.startswith("sqlite") else url

    @property
    def key_file(self) -> Path:
        return self.data_dir / "api-key"

    def pulse_file(self, queue: str) -> Path:
        """Touched by a worker for as long as it is well."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir / f"{queue}.pulse"

    def admin_key(self) -> str:
        if self.api_key:
            return self.api_key.get_secret_value()
        with FileLock(self._own_file("api-key.lock")):
            if not self._own_file(self.key_file.name).read_text().strip():
                self.key_file.write_text(secrets.token_urlsafe(32) + "\n")
            return self.key_file.read_text().strip()

    def _sqlite(self, name: str) -> str:
        return f"sqlite:///{self._own_file(name)}"

    def _own_file(self, name: str) -> Path:
        """Made readable by its owner alone. SQLite gives its side files the same mode."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.data_dir / name
        if not path.exists():  # closing a file that SQLite has open would drop the process's locks on it
            path.touch(mode=0o600)
        return path
