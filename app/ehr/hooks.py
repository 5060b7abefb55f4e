"""The messages of CDS Hooks 2.0. Clients may add fields of their own."""

from typing import Any, Literal

from pydantic import AnyHttpUrl, BaseModel, Field, field_validator


class Context(BaseModel):
    user_id: str = Field(alias="userId")
    # A FHIR id, which is safe in a URL unless it is only dots.
    patient_id: str = Field(alias="patientId", max_length=64, pattern=r"^[A-Za-z0-9.-]*[A-Za-z0-9-][A-Za-z0-9.-]*$")


class Authorization(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")


class HookRequest(BaseModel):
    hook: Literal["patient-view"]
    hook_instance: str = Field(alias="hookInstance")
    context: Context
    fhir_server: AnyHttpUrl | None = Field(None, alias="fhirServer")
    fhir_authorization: Authorization | None = Field(None, alias="fhirAuthorization")
    prefetch: dict[str, dict[str, Any] | None] = {}

    @field_validator("fhir_authorization")
    @classmethod
    def _has_server(cls, authorization: Authorization | None, given: Any) -> Authorization | None:
        if authorization and not given.data.get("fhir_server"):
            raise ValueError("needs fhirServer")
        return authorization


class Service(BaseModel):
    hook: Literal["patient-view"] = "patient-view"
    id: str
    title: str
    description: str
    prefetch: dict[str, str]


class Discovery(BaseModel):
    services: list[Service]


class Source(BaseModel):
    label: str


class Card(BaseModel):
    summary: str = Field(max_length=139)
    detail: str = Field(description="GitHub Markdown.")
    indicator: Literal["info"] = "info"
    source: Source


class Cards(BaseModel):
    cards: list[Card]
