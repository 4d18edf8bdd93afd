FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY proto proto
COPY agent agent
COPY collector collector
COPY cli cli
RUN python -m pip wheel --no-cache-dir --no-deps --wheel-dir dist . \
 && python -m venv --without-pip /opt/stallwatch \
 && python -m pip --python /opt/stallwatch/bin/python install --no-cache-dir \
      --only-binary :all: --constraint constraints.txt dist/*.whl

# Not Alpine: NVIDIA's library, which the container runtime mounts, needs glibc.
FROM python:3.12-slim-bookworm
COPY --from=build /opt/stallwatch /opt/stallwatch
RUN echo 'stallwatch:x:65532:65532::/tmp:/usr/sbin/nologin' >> /etc/passwd \
 && echo 'stallwatch:x:65532:' >> /etc/group \
 && mkdir -p /var/lib/stallwatch \
 && chown 65532:65532 /var/lib/stallwatch
ENV PATH=/opt/stallwatch/bin:$PATH HOME=/tmp XDG_DATA_HOME=/var/lib
USER 65532:65532
EXPOSE 7410 7411
ENTRYPOINT ["stallwatch"]
CMD ["--help"]
