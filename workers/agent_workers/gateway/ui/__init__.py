"""The runs page: what an operator needs to see and do that Flower can't know."""

from fastapi import APIRouter

__all__ = ["router"]

router = APIRouter(prefix="/ui", include_in_schema=False)
