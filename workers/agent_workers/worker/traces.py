"""Sends spans over OTLP if the standard OTEL_* variables name an endpoint, and otherwise does nothing."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING

from opentelemetry import trace

from agent_core.support.extras import needs_extra
from agent_workers.errors import SetupError

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SpanExporter


def wanted() -> bool:
    switched_off = _variable("OTEL_SDK_DISABLED") == "true" or _variable("OTEL_TRACES_EXPORTER") == "none"
    return bool(_otlp("ENDPOINT")) and not switched_off


def exporter() -> SpanExporter:
    """The exporter for the configured protocol.

    It reads its endpoint, headers and certificates from the environment.
    """
    protocol = _otlp("PROTOCOL") or "http/protobuf"
    try:
        if protocol == "http/protobuf":
            with needs_extra("otel"):
                module = import_module("opentelemetry.exporter.otlp.proto.http.trace_exporter")
        elif protocol == "grpc":
            module = import_module("opentelemetry.exporter.otlp.proto.grpc.trace_exporter")
        else:
            raise SetupError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc, not {protocol!r}.")
        made: SpanExporter = module.OTLPSpanExporter()
    except ModuleNotFoundError as error:
        for_grpc = "OTLP over gRPC needs: pip install opentelemetry-exporter-otlp-proto-grpc"
        raise SetupError(for_grpc if protocol == "grpc" else str(error)) from None
    except ValueError as error:
        raise SetupError(f"An OTEL_EXPORTER_OTLP_* variable is wrong: {error}") from None
    return made


def start(worker: str) -> TracerProvider | None:
    """Sets the global tracer provider, unless the user has set one or no endpoint is named. Call it after any fork."""
    if not wanted() or not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        return None
    destination = exporter()
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    ours = {"service.name": "agent-workers", "service.instance.id": worker}
    provider = TracerProvider(resource=Resource.create(ours).merge(OTELResourceDetector().detect()))
    provider.add_span_processor(BatchSpanProcessor(destination))
    trace.set_tracer_provider(provider)
    return provider


def _otlp(name: str) -> str:
    return _variable(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _variable(f"OTEL_EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
