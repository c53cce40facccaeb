# docker build -t jawnode .                        for the CPU
# docker build -t jawnode:gpu --target gpu .       for an NVIDIA GPU; the build downloads TensorRT from NVIDIA
# docker build -t jawnode:torch --target torch .   for an NVIDIA GPU without TensorRT; PyPI or a mirror is enough
# Both GPU images bring CUDA 13, and need NVIDIA driver 580 or later on the host.
FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/jawnode/bin:$PATH
# The fonts are for patients' names in PDFs.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-noto-core fonts-noto-cjk \
 && rm -r /var/lib/apt/lists/*
RUN python -m venv /opt/jawnode \
 && useradd --uid 10001 --user-group --home-dir /var/lib/jawnode --shell /usr/sbin/nologin jawnode \
 && install -d -o jawnode -g jawnode -m 700 /var/lib/jawnode
RUN --mount=target=/source pip install --no-cache-dir --no-deps --require-hashes -r /source/requirements.lock \
 && pip install --no-cache-dir --no-deps --no-build-isolation /source
# The config and the data folder.
VOLUME /var/lib/jawnode
WORKDIR /var/lib/jawnode
EXPOSE 11112 8080
ENTRYPOINT ["jawnode"]
CMD ["serve"]

# The lock file does not cover what these two add.
FROM base AS gpu
RUN --mount=target=/source pip install --no-cache-dir "/source[gpu]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

FROM base AS torch
RUN --mount=target=/source pip install --no-cache-dir "/source[torch]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

FROM base AS cpu
USER 10001:10001
