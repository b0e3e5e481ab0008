# From the repository's root: docker build -f export/cuda.Dockerfile -t unite .
FROM nvidia/cuda:13.0.1-base-ubuntu24.04
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv && rm -rf /var/lib/apt/lists/*
COPY unite_sdk /src/unite_sdk
COPY export /src/export
# The extras of onnxruntime-gpu bring the CUDA and cuDNN that it was built for.
# hadolint ignore=DL3013
RUN python3 -m venv /opt/unite && /opt/unite/bin/pip install --no-cache-dir "/src/export[handcentric,tensorrt]" \
    && /opt/unite/bin/pip uninstall --yes onnxruntime \
    && /opt/unite/bin/pip install --no-cache-dir "onnxruntime-gpu[cuda,cudnn]" \
    && useradd --create-home --uid 10001 unite && install -d -o unite /cache
# An engine takes minutes to build, so it outlasts the container.
ENV UNITE_CACHE=/cache
VOLUME /cache
USER 10001
EXPOSE 8000
ENTRYPOINT ["/opt/unite/bin/unite"]
CMD ["serve", "/model", "--host", "0.0.0.0", "--device", "cuda"]
