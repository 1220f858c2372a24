"""Completes the API's OpenAPI description with what FastAPI cannot see: the guard's tokens and our own refusals."""

from typing import Any, Final

from fastapi import FastAPI

DOCS_URL: Final = "/api/docs"
_TOKEN_SCHEME: Final = {
    "type": "http",
    "scheme": "bearer",
    "description": "A token from the page People, or from `fedtwin tokens add`. A signed-in browser needs none.",
}
_REFUSAL_SCHEMA: Final = {
    "type": "object",
    "properties": {"detail": {"type": "string", "description": "The cause, in words."}},
    "required": ["detail"],
}
_REFUSALS: Final = {
    "401": "There is no valid token.",
    "403": "The role does not allow this.",
    "404": "There is no such plant, unit or heat.",
    "422": "The input cannot be used.",
    "503": "The database fails. Try again later.",
}


def complete_description(api: FastAPI) -> None:
    """Make `api` describe every route as needing a token, and as refusing in the form that it really does."""
    generate = api.openapi

    def completed() -> dict[str, Any]:
        description = generate()
        schemas = description["components"]["schemas"]
        for fastapi_refusal in ("HTTPValidationError", "ValidationError"):
            schemas.pop(fastapi_refusal, None)
        schemas["Refusal"] = _REFUSAL_SCHEMA
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
        refusals = {status: {"description": words, "content": content} for status, words in _REFUSALS.items()}
        for operations in description["paths"].values():
            for operation in operations.values():
                operation["responses"] |= refusals
        description["components"]["securitySchemes"] = {"token": _TOKEN_SCHEME}
        description["security"] = [{"token": []}]
        return description

    api.openapi = completed  # type: ignore[method-assign]  # FastAPI documents this as the way to extend it.
