"""The settings that turn the HTTP server on."""

from typing import Annotated

from pydantic import BaseModel, Field

from stream_ocsvm.config import OrNone


class HttpSettings(BaseModel):
    http_port: Annotated[Annotated[int, Field(ge=0, le=65535)] | None, OrNone] = Field(
        default=None, description="Serve /metrics, /healthz, /readyz and /incidents on this port; 0 takes a free one."
    )
    http_host: str = Field(default="127.0.0.1", description="Address to serve them on.")
