# From the repository's root: docker build -f deploy/Dockerfile -t nod:0.2.0 .
FROM python:3.11-slim AS build
RUN python -m venv /opt/nod
WORKDIR /src
COPY requirements-kubernetes.txt ./
RUN /opt/nod/bin/pip install --no-cache-dir --no-deps -r requirements-kubernetes.txt
COPY pyproject.toml README.md ./
COPY nod nod
COPY nod_cli nod_cli
COPY nod_demo nod_demo
COPY bot bot
COPY workers workers
RUN /opt/nod/bin/pip install --no-cache-dir --no-deps --no-build-isolation .

FROM python:3.11-slim
# Debian keeps only the newest version of a package, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/nod nod
COPY --from=build /opt/nod /opt/nod
ENV PATH=/opt/nod/bin:$PATH \
    NOD_CONFIG=/etc/nod/nod.toml \
    NOD_DATA_DIR=/var/lib/nod \
    NOD_HOST=0.0.0.0
USER 10001:10001
WORKDIR /var/lib/nod
# tini reaps what tools leave behind, and passes SIGTERM to Nod alone.
ENTRYPOINT ["tini", "--", "nod"]
CMD ["--help"]
