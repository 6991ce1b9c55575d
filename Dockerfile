# The last stage is the image for CPUs. `--target cuda` builds the one for Jobs on GPUs.
#
# BUILD_BASE needs Rust 1.95 and a C compiler. RUN_BASE needs a glibc at least as new as that
# base's, libgcc, and CA certificates for a Prometheus behind TLS. CUDA_BASE gives only nvcc.
ARG BUILD_BASE=docker.io/library/rust:1.95-bookworm
ARG RUN_BASE=gcr.io/distroless/cc-debian12:nonroot
ARG CUDA_BASE=docker.io/nvidia/cuda:12.6.3-devel-ubuntu22.04

FROM ${BUILD_BASE} AS source
WORKDIR /src
COPY . .

FROM source AS build
RUN cargo build --release --locked && install -s target/release/vmforecast /vmforecast

FROM ${CUDA_BASE} AS toolkit

FROM source AS build-cuda
COPY --from=toolkit /usr/local/cuda/ /usr/local/cuda/
RUN NVCC=/usr/local/cuda/bin/nvcc cargo build --release --locked --features cuda \
    && install -s target/release/vmforecast /vmforecast

FROM ${RUN_BASE} AS run
LABEL org.opencontainers.image.title="vmforecast" \
      org.opencontainers.image.description="Forecasts the loads of virtual machines" \
      org.opencontainers.image.licenses="Apache-2.0"
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/vmforecast"]

# The node's container runtime brings the driver, which is all of CUDA that the binary needs.
FROM run AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=build-cuda /vmforecast /usr/local/bin/vmforecast

FROM run AS cpu
COPY --from=build /vmforecast /usr/local/bin/vmforecast
