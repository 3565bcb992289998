# One image for each operator: its static binary, and the public CAs for HTTPS. Builds for amd64 and arm64.
#   docker buildx build -f deploy/Dockerfile --target webapp-operator --platform linux/amd64,linux/arm64 .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /source
COPY . .
# Naming the target keeps the static flag away from build scripts and macros.
RUN target="$(uname -m)-unknown-linux-gnu" \
  && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --target "$target" \
    --workspace --exclude e2e --exclude deploy-generator --exclude fuzzing \
  && mkdir /out && cp "target/$target"/release/*-operator /out/

FROM scratch AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/usr/local/bin
USER 65532:65532

FROM base AS webapp-operator
COPY --from=build /out/webapp-operator /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/webapp-operator"]

FROM base AS podset-operator
COPY --from=build /out/podset-operator /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/podset-operator"]

FROM base AS chronosdb-operator
COPY --from=build /out/chronosdb-operator /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/chronosdb-operator"]
