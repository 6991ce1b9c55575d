# BUILD_BASE needs Rust 1.95 and a C compiler. RUN_BASE needs a glibc at least as new as that
# base's, libgcc, and CA certificates for a Prometheus behind TLS.
ARG BUILD_BASE=docker.io/library/rust:1.95-bookworm
ARG RUN_BASE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILD_BASE} AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked && install -s target/release/vmforecast /vmforecast

FROM ${RUN_BASE}
LABEL org.opencontainers.image.title="vmforecast" \
      org.opencontainers.image.description="Forecasts the loads of virtual machines" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /vmforecast /usr/local/bin/vmforecast
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/vmforecast"]
