"""OpenAI's forms: the bodies that a client may send, and the error that it gets for any other."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

MAX_STOPS, MAX_STOP_LENGTH = 16, 256
# Parameters that we do not compute, with the values, besides null, at which each does nothing
IDLE: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "best_of": (1,),
    "echo": (False,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "min_p": (0,),
    "suffix": ("",),
    "modalities": (["text"],),
    "service_tier": ("auto", "default"),
    "include_obfuscation": (False,),
    "response_format": ({"type": "text"},),
    "store": (False,),
    "tools": ([],),
    "tool_choice": ("none", "auto"),  # as there are no tools to choose from
    "parallel_tool_calls": (False, True),
    "tool_calls": ([],),
    "annotations": ([],),
}
LABELS = {"user", "name", "metadata", "safety_identifier", "prompt_cache_key"}  # which we ignore


class Refusal(Exception):
    """An HTTP status, with a body in OpenAI's form."""

    def __init__(
        self, status: int, message: str, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(status, message, code, param)
        kind = "server_error" if status >= 500 else "invalid_request_error"
        error = {"message": message, "type": "rate_limit_error" if status == 429 else kind}
        self.status, self.body = status, {"error": error | {"param": param, "code": code}}


class Form(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow", allow_inf_nan=False)

    @model_validator(mode="after")
    def _require_supported(self) -> Self:
        for name, value in (self.model_extra or {}).items():
            # For a completion, logprobs=0 asks for the chosen tokens' own.
            is_idle = value in IDLE.get(name, ()) and (name != "logprobs" or value is False)
            if not (value is None or is_idle or name in LABELS):
                message = f"This server does not support {name!r:.80}. Leave it out."
                raise Refusal(400, message, "unsupported_parameter", name[:80])
        return self


class StreamOptions(Form):
    include_usage: bool | None = None


class Text(Form):
    type: Literal["text"]
    text: str


class Message(Form):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | Annotated[list[Text], Field(fail_fast=True)]

    def plain(self) -> dict[str, str]:
        parts = [self.content] if isinstance(self.content, str) else [x.text for x in self.content]
        return {"role": self.role.replace("developer", "system"), "content": "\n".join(parts)}


Stop = Annotated[str, Field(max_length=MAX_STOP_LENGTH)]
Count = Annotated[int, Field(ge=1, lt=2**63)]


class Body(Form):
    """What both kinds of request have."""

    model: str
    max_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=-1, lt=2**63)] | None = None
    seed: int | None = None
    stop: Stop | Annotated[list[Stop], Field(max_length=MAX_STOPS, fail_fast=True)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    @classmethod
    def read(cls, data: bytes) -> Self:
        try:
            return cls.model_validate_json(data.removeprefix(codecs.BOM_UTF8))
        except ValidationError as error:
            # Of a value's possible types, the one that it came closest to says the most.
            errors = error.errors(include_input=False)
            found = max(errors, key=lambda x: (len(x["loc"]), "_type" not in x["type"]))
            if found["type"] == "json_invalid" and "hex escape" in found["msg"]:
                found["msg"] += ". A text has half of a character, such as an emoji that was cut"
            fields = {*cls.model_fields, *Message.model_fields, *Text.model_fields}
            param = ".".join(str(x) for x in found["loc"] if type(x) is int or x in fields)
            raise Refusal(
                400, f"{param or 'The body'}: {found['msg']}.", None, param or None
            ) from None

    def stops(self) -> list[str]:
        return [x for x in (self.stop if isinstance(self.stop, list) else [self.stop]) if x]

    def sampling(self) -> dict[str, Any]:
        if self.top_p == 0:  # which keeps only the likeliest token
            return {"temperature": 0}
        asked = self.model_dump(include={"temperature", "top_p", "top_k"}, exclude_none=True)
        return asked | {"top_k": None} if self.top_k in (0, -1) else asked


class ChatBody(Body):
    messages: Annotated[list[Message], Field(min_length=1, fail_fast=True)]
    max_completion_tokens: Count | None = None


class CompletionBody(Body):
    prompt: str | Annotated[list[Annotated[int, Field(ge=0)]], Field(fail_fast=True)]

    @field_validator("prompt", mode="before")
    @classmethod
    def _only_prompt(cls, given: Any) -> Any:
        """Some clients put even one prompt in a list."""
        if not (isinstance(given, list) and given and isinstance(given[0], str | list)):
            return given
        if len(given) > 1:
            message = "This server takes one prompt in a request. Send each by itself."
            raise Refusal(400, message, "unsupported_parameter", "prompt")
        return given[0]
