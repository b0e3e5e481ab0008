# On the Jetson, from the repository's root:
#   docker build -f export/jetson.Dockerfile --build-arg RENDER_GID=$(getent group render | cut -d: -f3) -t unite .
FROM nvcr.io/nvidia/l4t-jetpack:r36.4.0
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && rm -rf /var/lib/apt/lists/*
COPY unite_sdk /src/unite_sdk
COPY export /src/export
# The system's packages bring JetPack's own TensorRT.
# hadolint ignore=DL3013
RUN python3 -m venv --system-site-packages /opt/unite && /opt/unite/bin/pip install --no-cache-dir "/src/export[handcentric]"
# CUDA opens devices that belong to the host's groups video and render. The latter's number varies.
ARG RENDER_GID=104
RUN groupadd --non-unique --gid "$RENDER_GID" host-render \
    && useradd --create-home --uid 10001 --groups video,host-render unite && install -d -o unite /cache
# An engine takes minutes to build, so it outlasts the container.
ENV UNITE_CACHE=/cache
VOLUME /cache
USER 10001
EXPOSE 8000
ENTRYPOINT ["/opt/unite/bin/unite"]
CMD ["serve", "/model", "--host", "0.0.0.0", "--device", "cuda"]
