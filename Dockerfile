# Shoal's images. The manager's holds its binary and Helm, the agent's one binary, the node's adds nft and conntrack, and the
# pooler's is PgBouncer. `cargo lab release` makes the same without a container engine.
#
#   docker build --target manager --tag shoal-manager:0.1.0 .
#   docker build --target agent --tag shoal-agent:0.1.0 .
#   docker build --target node --tag shoal-node:0.1.0 .
#   docker build --target pooler --tag shoal-pooler:0.1.0 .
#
# With `--build-context binaries=DIR`, they take shoal-manager and shoal-agent from DIR, and with
# `--build-context helm=DIR`, bin/helm and ssl/cacert.pem. Nothing is compiled then.

FROM rust:1.95 AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package shoal-manager --package shoal-agent \
    && cd "target/$(rustc --print host-tuple)/release" \
    && install -D --target-directory=/out shoal-manager shoal-agent

FROM scratch AS binaries
COPY --from=build /out/ /

FROM golang:1.26 AS build-helm
RUN CGO_ENABLED=0 go install -ldflags=-s helm.sh/helm/v4/cmd/helm@v4.2.0

FROM scratch AS helm
COPY --from=build-helm /go/bin/helm /bin/helm
COPY --from=build-helm /etc/ssl/certs/ca-certificates.crt /ssl/cacert.pem

FROM scratch AS agent
COPY --from=binaries /shoal-agent /shoal-agent
USER 65532:65532
ENTRYPOINT ["/shoal-agent"]

# In these two stages a binary comes before the packages, so that no new build of Shoal reuses a cached layer with old ones.
FROM debian:trixie-slim AS node
COPY --from=binaries /shoal-manager /shoal-manager
RUN apt-get update && apt-get upgrade --yes && apt-get install --yes --no-install-recommends nftables conntrack \
    && rm -r /var/lib/apt/lists
ENTRYPOINT ["/shoal-manager"]

FROM debian:trixie-slim AS pooler
RUN --mount=from=binaries,target=/binaries \
    apt-get update && apt-get upgrade --yes \
    && apt-get satisfy --yes --no-install-recommends 'pgbouncer (>= 1.24.1-1+deb13u3)' \
    && rm -r /var/lib/apt/lists

FROM scratch AS manager
COPY --from=helm /bin/helm /usr/bin/helm
COPY --from=helm /ssl/cacert.pem /etc/ssl/certs/ca-certificates.crt
ENV PATH=/usr/bin
COPY --from=binaries /shoal-manager /shoal-manager
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/shoal-manager"]
