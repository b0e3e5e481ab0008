# On the Jetson, from the repository's root: docker build -f export/jetson.Dockerfile -t unite .
FROM nvcr.io/nvidia/l4t-jetpack:r36.4.0
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && rm -rf /var/lib/apt/lists/*
COPY unite_sdk /src/unite_sdk
COPY export /src/export
# The system's packages bring JetPack's own TensorRT.
# hadolint ignore=DL3013
RUN python3 -m venv --system-site-packages /opt/unite && /opt/unite/bin/pip install --no-cache-dir "/src/export[handcentric]" \
    && useradd --create-home --uid 10001 --groups video unite
USER 10001
EXPOSE 8000
ENTRYPOINT ["/opt/unite/bin/unite"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
