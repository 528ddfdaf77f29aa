FROM debian:trixie-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && apt-get dist-clean


FROM base AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-pip \
    && pip install --no-cache-dir --break-system-packages uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/barlens \
    UV_PYTHON=/usr/bin/python3 \
    UV_COMPILE_BYTECODE=1 \
    UV_NO_DEFAULT_GROUPS=1 \
    UV_NO_CACHE=1
WORKDIR /source

# The dependencies come first, so that a change to the code does not install them again.
# pip's PoCL cannot build kernels for recent CPUs such as Zen 5. Debian's takes its place.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-install-package pocl-binary-distribution --no-install-project
COPY . .
RUN uv sync --locked --no-install-package pocl-binary-distribution --no-editable


FROM base
# PoCL links each kernel at its first launch, for which it needs binutils and libc6-dev.
# NVIDIA's container toolkit mounts the driver's library, but not the entry that names it.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends binutils libc6-dev pocl-opencl-icd tini \
    && apt-get dist-clean \
    && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd
RUN groupadd --gid 10001 barlens \
    && useradd --uid 10001 --gid barlens --no-create-home --home-dir /data barlens \
    && install --directory --owner barlens --group barlens /data /var/cache/barlens
COPY --from=build /opt/barlens /opt/barlens
ENV PATH=/opt/barlens/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    XDG_CACHE_HOME=/var/cache/barlens \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    BARLENS_DATABASE_URL=sqlite:////data/barlens.db
USER 10001:10001
EXPOSE 8000

# Not /ready: cached models still answer while the database is away, and a restart would lose them.
# Not urllib, which would send the request to any proxy that Docker puts in the environment.
HEALTHCHECK --interval=10s --timeout=5s --start-period=90s CMD ["python", "-c", \
    "from http.client import HTTPConnection; api = HTTPConnection('127.0.0.1', 8000); \
    api.request('GET', '/health'); raise SystemExit(api.getresponse().status != 200)"]

# tini passes signals on, and reaps the children that a killed worker leaves behind.
ENTRYPOINT ["tini", "--", "barlens"]
CMD ["serve", "--host", "0.0.0.0"]
