# One image for workers, the gateway, Flower and migrations. From the project's folder:
#
#   docker build --file deploy/Dockerfile --tag agent-workers:0.2.0 .

FROM python:3.11-slim AS build
ARG EXTRAS=pgvector,mcp,otel
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY agent_core agent_core
COPY workers workers
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres${EXTRAS:+,}${EXTRAS}]"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home agents
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
COPY config config
COPY examples examples
# By number, so that Kubernetes can tell that it isn't root.
USER 10001
CMD ["agent-workers", "worker"]
