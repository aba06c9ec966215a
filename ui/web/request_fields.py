"""Reading a request for translation, in any of the ways in which LibreTranslate's clients send one."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qs

from fastapi.security import HTTPBasic
from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import Request

from lrmt import api
from lrmt.jobs.recipes.validation import in_plain_words
from lrmt.ui.web import access

LanguageCode = Annotated[str, Field(max_length=80)]
Fields = TypeVar("Fields", bound=BaseModel)


class Languages(BaseModel):
    source: LanguageCode
    target: LanguageCode


class TextFields(Languages):
    q: Annotated[
        list[Annotated[str, Field(max_length=access.MOST_CHARACTERS)]],
        BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
        Field(min_length=1),
    ]
    format: Literal["text", "html"] = "text"
    alternatives: int = 0


class FileFields(Languages):
    column: str | None = None
    encoding: str = "utf-8"


async def read_fields(request: Request, most_bytes: int = access.MOST_BODY_BYTES) -> dict[str, Any]:
    """Returns the fields of the address and of the body, which is JSON or a form. Empty ones are left out."""
    access.check_size(request, most_bytes)
    fields = _form_fields(request.scope["query_string"])
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "multipart/form-data":
        form = await request.form(max_files=1, max_part_size=access.MOST_BODY_BYTES)
        fields |= _single_values({name: form.getlist(name) for name in form})
    else:
        access.check_size(request)  # Only a file may be larger than usual.
        body = await request.body()
        fields |= _json_fields(body) if media_type == "application/json" else _form_fields(body)
    return {name: value for name, value in fields.items() if value not in (None, "")}


def parse_fields(schema: type[Fields], fields: Mapping[str, Any]) -> Fields:
    """Checks the fields. Those that the schema lacks are ignored, since clients send options of other servers."""
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        name = problem["loc"][0]
        fault = f"missing {name} parameter" if problem["type"] == "missing" else f"{name}: {in_plain_words(problem)}"
        raise api.InputError(f"Invalid request: {fault}") from None


async def check_caller(request: Request, token: bytes | None, api_key: object = None) -> None:
    """Admits a program that gives the token as its `api_key`, and any caller whom the dashboard would admit."""
    if token is None:
        access.check_host(request)
    elif api_key is not None:
        if not isinstance(api_key, str) or not access.is_token(api_key, token):
            raise HTTPException(403, "Invalid API key")
        return
    elif credentials := await HTTPBasic(auto_error=False)(request):
        access.check_password(credentials.password, token)
    else:
        raise HTTPException(401, "give the server's password, or send it as api_key", {"WWW-Authenticate": "Basic"})
    if request.method == "POST":
        access.check_same_site(request)


def _json_fields(body: bytes) -> dict[str, Any]:
    try:
        fields = from_json(body)
    except ValueError as error:
        raise api.InputError(f"Invalid JSON format: {error}") from None
    if not isinstance(fields, dict):
        raise api.InputError("Invalid JSON format: give an object with the keys q, source and target")
    return fields


def _form_fields(encoded: bytes) -> dict[str, Any]:
    # Starlette's parser would read the unescaped letters that `curl -d` sends as Latin-1.
    try:
        return _single_values(parse_qs(encoded.decode(), keep_blank_values=True, errors="strict"))
    except UnicodeError:
        raise api.InputError("Invalid request: the text is not valid UTF-8") from None


def _single_values(form: Mapping[str, list[Any]]) -> dict[str, Any]:
    """A form has no lists, so a field is a list only if it is repeated."""
    return {name: values[0] if len(values) == 1 else values for name, values in form.items()}
