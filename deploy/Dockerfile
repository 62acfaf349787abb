# From the top of the checkout:
#   docker build -f deploy/Dockerfile --target istiod .
#   docker build -f deploy/Dockerfile --target sidecar .

# Envoy needs glibc, in a version no older than its own image's.
ARG PYTHON_IMAGE=python:3.11-slim-trixie
# Or Istio's proxy image, such as istio/proxyv2:1.29.6. Both have /usr/local/bin/envoy.
ARG ENVOY_IMAGE=envoyproxy/envoy:v1.40.2

FROM ${ENVOY_IMAGE} AS envoy


FROM ${PYTHON_IMAGE} AS base
# Python's image comes without the standard library's bytecode. Another image may still have
# Python's own tests, some of which are not meant to compile.
RUN python3 -m compileall -q -f -j 0 -x '/tests?/' --invalidation-mode unchecked-hash \
    /usr/local/lib/python3.*


FROM ${PYTHON_IMAGE} AS source
WORKDIR /source
COPY . .
RUN python3 -m pip install --quiet --disable-pip-version-check "$(grep '^uv==' requirements-dev.txt)"

FROM source AS istiod-build
RUN sh deploy/install-program.sh istiod /opt/meshpass

FROM source AS sidecar-build
RUN sh deploy/install-program.sh sidecar /opt/meshpass


FROM base AS istiod
RUN groupadd --gid 65532 istiod \
    && useradd --uid 65532 --gid 65532 --home-dir /nonexistent --shell /usr/sbin/nologin istiod
COPY --from=istiod-build /opt/meshpass /opt/meshpass
RUN ln -s /opt/meshpass/bin/meshpass-istiod /usr/local/bin/meshpass-istiod
USER 65532:65532
WORKDIR /
RUN meshpass-istiod version
ENTRYPOINT ["meshpass-istiod"]


FROM base AS sidecar
RUN apt-get update \
    && apt-get install --yes --no-install-recommends iptables nftables \
    && rm -r /var/lib/apt/lists/*
# Traffic capture knows the proxy by this number, or by this name.
RUN groupadd --gid 1337 istio-proxy \
    && useradd --uid 1337 --gid 1337 --home-dir /nonexistent --shell /usr/sbin/nologin istio-proxy
COPY --from=envoy /usr/local/bin/envoy /usr/local/bin/envoy
COPY --from=sidecar-build /opt/meshpass /opt/meshpass
# Istio's injector writes hooks that call pilot-agent.
RUN ln -s /opt/meshpass/bin/meshpass-agent /usr/local/bin/meshpass-agent \
    && ln -s /opt/meshpass/bin/meshpass-agent /usr/local/bin/pilot-agent
# Legacy iptables would make its lock in /run, which is read-only.
ENV XTABLES_LOCKFILE=/dev/null
USER 1337:1337
WORKDIR /
RUN pilot-agent version && envoy --version
ENTRYPOINT ["meshpass-agent"]
