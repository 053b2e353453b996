# For GPUs: docker build --build-arg CUDA=nvidia/cuda:13.0.0-devel-ubuntu22.04 .     and then docker run --gpus all
ARG PG_MAJOR=18
ARG CUDA=postgres:$PG_MAJOR-bookworm

FROM $CUDA AS cuda

FROM postgres:$PG_MAJOR-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ make "postgresql-server-dev-$PG_MAJOR"
COPY . /pg_gbm
RUN --mount=from=cuda,source=/usr/local,target=/opt/cuda-image \
    make -C /pg_gbm -j"$(nproc)" deb NVCC="$(ls /opt/cuda-image/cuda-*.*/bin/nvcc 2>/dev/null)"

FROM postgres:$PG_MAJOR-bookworm
# The headers may have been of a later minor release than the image's server, which apt then upgrades.
RUN --mount=from=build,source=/pg_gbm/build,target=/packages \
    apt-get update && apt-get install -y --no-install-recommends /packages/*.deb && rm -rf /var/lib/apt/lists/*
