# One image for the head and the workers. From the repository's root:
#
#   docker build -f cluster/Dockerfile -t REGISTRY/rsweep:0.1.0 .
#
# torch's wheels bring CUDA with them, so the host needs only NVIDIA's driver and container runtime.
FROM python:3.12-slim-bookworm

# OpenCV, which the corruption library imports, needs the first three. KubeRay's probes use wget, and Ray's
# VM launcher rsync. Debian removes outdated versions, so they cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgl1 libglib2.0-0 libxcb1 procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

# Such as "[text,chem]".
ARG EXTRAS=""
COPY pyproject.toml README.md LICENSE /src/
COPY rsweep /src/rsweep
# boto3 is for the VM autoscaler, and for MLflow artifacts on S3.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir "/src${EXTRAS}" boto3 && pip check

# With statistics off, Ray's dashboard would still report that they are off.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=nowhere \
    MLFLOW_DISABLE_TELEMETRY=true \
    HF_HUB_DISABLE_TELEMETRY=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
CMD ["rsweep", "--help"]
