# The image of docs/guide/deployment.md: the command, plugin and Python package, on Debian 13.
FROM debian:13 AS build
COPY . /build/source
RUN /build/source/packaging/deb-here && mkdir /packages && mv /build/*.deb /packages

FROM debian:13
RUN --mount=type=bind,from=build,source=/packages,target=/packages \
    apt-get update -qq && \
    apt-get install -qq --no-install-recommends ca-certificates /packages/*.deb && \
    rm -rf /var/lib/apt/lists/*
# NVIDIA's container runtime reads the first, and adds the driver's libraries for CUDA and NVDEC.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,video,utility GST_TRACERS=cudaring
CMD ["cudaring", "doctor"]
