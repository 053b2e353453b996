# For GPUs: docker build --build-arg CUDA=nvidia/cuda:13.0.0-devel-ubuntu22.04 .     and then docker run --gpus all
ARG PG_MAJOR=18
ARG CUDA=postgres:$PG_MAJOR-trixie

FROM $CUDA AS cuda
FROM gcc:16-trixie AS gcc

FROM postgres:$PG_MAJOR-trixie AS build
# Debian's own g++ is for nvcc, which cannot use GCC 16.
RUN apt-get update && apt-get install -y --no-install-recommends g++ make "postgresql-server-dev-$PG_MAJOR"
COPY . /pg_gbm
RUN --mount=from=cuda,source=/usr/local,target=/opt/cuda-image --mount=from=gcc,source=/usr/local,target=/opt/gcc \
    make -C /pg_gbm -j"$(nproc)" deb CC=/opt/gcc/bin/gcc NVCC="$(ls /opt/cuda-image/cuda-*.*/bin/nvcc 2>/dev/null)"

FROM postgres:$PG_MAJOR-trixie
# The headers may have been of a later minor release than the image's server, which apt then upgrades.
RUN --mount=from=build,source=/pg_gbm/build,target=/packages \
    apt-get update && apt-get install -y --no-install-recommends /packages/*.deb && rm -rf /var/lib/apt/lists/*
