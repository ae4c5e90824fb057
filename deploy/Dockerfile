# Build from the repository's root. docs/operating/deploy.md has the commands.

# etcd, for compose.yaml and kubernetes/etcd.yaml.
FROM debian:bookworm-slim AS etcd
RUN apt-get update && apt-get install --yes --no-install-recommends etcd-server && rm -r /var/lib/apt/lists
RUN install -d -o 7400 -g 7400 /data
# etcd 3.4 does not start on Arm without this, and ignores it elsewhere.
ENV ETCD_UNSUPPORTED_ARCH=arm64
USER 7400:7400
WORKDIR /data
ENTRYPOINT ["etcd"]

# This image has a compiler, for a dependency that has no wheel for the machine.
FROM python:3.11-bookworm AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/rankband
RUN /opt/rankband/bin/pip install --no-cache-dir --constraint constraints.txt '.[kafka,redis]'

FROM python:3.11-slim-bookworm AS rankband
COPY --from=build /opt/rankband /opt/rankband
# A new volume takes the owner of the folder that it is mounted on.
RUN install -d -o 7400 -g 7400 /var/lib/rankband /var/lib/rankband-archive
ENV PATH=/opt/rankband/bin:$PATH
USER 7400:7400
# So the default of --data is /var/lib/rankband/data.
WORKDIR /var/lib/rankband
EXPOSE 7400 7401 7490
ENTRYPOINT ["rankband"]
CMD ["serve", "--listen=0.0.0.0:7400", "--metrics=0.0.0.0:7490"]
