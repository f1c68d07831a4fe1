# Targets `cpu` (the default) and `cuda`. docs/deployment.md is the manual.
# For a Jetson, give a JetPack base whose python3 is 3.14: --target cuda --build-arg BASE=IMAGE --build-arg CUDA_PACKAGE=cupy-cuda12x
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS system
# libusb is for RealSense. Debian's versions move, so they are not pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends libusb-1.0-0 \
    && rm -rf /var/lib/apt/lists/*

FROM system AS source
RUN python3 -m venv /opt/bodyforest
ENV PATH=/opt/bodyforest/bin:$PATH
ENV ORT_DISABLE_TELEMETRY=1
WORKDIR /source
COPY . .

# Each build ends by loading the compiled wheels, so that a base too old for one fails here and not at the camera.
FROM source AS build-cpu
# The GPU build of ONNX Runtime, which x86-64 gets by default, would only add size here.
RUN sed -i 's/"onnxruntime-gpu/"onnxruntime/' pyproject.toml \
    && pip install --no-cache-dir --only-binary :all: --constraint constraints.txt ".[realsense]" \
    && python3 -c "import cv2, grpc, imagecodecs._png, numba, onnxruntime"

FROM source AS build-cuda
# CuPy compiles our kernels with NVRTC, which its `ctk` extra brings. The host needs only the driver.
# A Jetson's base has NVRTC but not CUDA's headers, without which CuPy compiles nothing.
ARG CUDA_PACKAGE="cupy-cuda13x[ctk]"
# hadolint ignore=DL3013,SC2046
RUN pip install --no-cache-dir --only-binary :all: --constraint constraints.txt ".[realsense]" "${CUDA_PACKAGE}" \
        $(test "${CUDA_PACKAGE}" != cupy-cuda12x || echo nvidia-cuda-runtime-cu12) \
    && python3 -c "import cv2, grpc, imagecodecs._png, numba, onnxruntime" \
    && python3 -c "from cuda.pathfinder import find_nvidia_header_directory as find; assert find('cudart')"

FROM system AS runtime
RUN useradd --uid 10001 --groups video,plugdev --home-dir /var/cache/bodyforest --create-home bodyforest
COPY deploy/healthcheck.py /opt/healthcheck.py
# A published port needs every interface, so the server will ask for TLS and a token, or for --insecure.
ENV PATH=/opt/bodyforest/bin:$PATH \
    BODYFOREST_LISTEN=0.0.0.0:50051 \
    BODYFOREST_HTTP=0.0.0.0:8051 \
    HOME=/var/cache/bodyforest \
    NUMBA_CACHE_DIR=/var/cache/bodyforest/numba \
    CUPY_CACHE_DIR=/var/cache/bodyforest/cupy
# Compiled kernels are all that the server writes, so the root can be read-only.
VOLUME /var/cache/bodyforest
USER 10001
EXPOSE 50051 8051
HEALTHCHECK --interval=10s --timeout=5s --start-period=300s CMD ["python3", "/opt/healthcheck.py"]
ENTRYPOINT ["bodyforest"]
CMD ["serve"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/bodyforest /opt/bodyforest
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    BODYFOREST_BACKEND=cuda

FROM runtime AS cpu
COPY --from=build-cpu /opt/bodyforest /opt/bodyforest
ENV BODYFOREST_BACKEND=cpu
