"""The evidence for a model's subtypes."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1/models/{model}", tags=["Reports"])
