# A trial cluster without TLS or tokens, published on this machine's loopback only.
#
# A client calls every node at the address that the node advertises. So all the containers share one
# network namespace: then 127.0.0.1:7400 to 7402 name the same nodes inside it and on the host.
name: rankband

x-rankband: &rankband
  image: rankband
  pull_policy: never
  network_mode: service:network

x-node: &node
  <<: *rankband
  restart: unless-stopped
  stop_grace_period: 60s
  depends_on: [etcd]
  environment:
    RANKBAND_SERVE_ETCD: 127.0.0.1:2379
    RANKBAND_SERVE_ARCHIVE: /var/lib/rankband-archive
    RANKBAND_SERVE_INSECURE: "true"

x-healthcheck: &healthcheck
  interval: 5s
  start_period: 5m

services:
  # Holds the namespace, so that any other container can be stopped and started.
  network:
    image: rankband
    pull_policy: build
    build: {context: .., dockerfile: deploy/Dockerfile, target: rankband}
    entrypoint: [sleep, infinity]
    init: true
    restart: unless-stopped
    ports:
      - 127.0.0.1:7400-7402:7400-7402
      - 127.0.0.1:7480:7480
      - 127.0.0.1:7490-7492:7490-7492

  etcd:
    image: rankband-etcd
    pull_policy: build
    build: {context: .., dockerfile: deploy/Dockerfile, target: etcd}
    network_mode: service:network
    restart: unless-stopped
    command:
      - --data-dir=/data/etcd
      - --listen-client-urls=http://127.0.0.1:2379
      - --advertise-client-urls=http://127.0.0.1:2379
      - --listen-peer-urls=http://127.0.0.1:2380
      # Old revisions can name an erased player, and rankband never compacts etcd.
      - --auto-compaction-mode=periodic
      - --auto-compaction-retention=10m
    volumes: ["etcd:/data"]

  node-1:
    <<: *node
    command: [serve, "--listen=0.0.0.0:7400", "--advertise=127.0.0.1:7400", "--metrics=0.0.0.0:7490", "--peer-listen=127.0.0.1:0"]
    volumes: ["node-1:/var/lib/rankband", "archive:/var/lib/rankband-archive"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7490/readyz')"]

  node-2:
    <<: *node
    command: [serve, "--listen=0.0.0.0:7401", "--advertise=127.0.0.1:7401", "--metrics=0.0.0.0:7491", "--peer-listen=127.0.0.1:0"]
    volumes: ["node-2:/var/lib/rankband", "archive:/var/lib/rankband-archive"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7491/readyz')"]

  node-3:
    <<: *node
    command: [serve, "--listen=0.0.0.0:7402", "--advertise=127.0.0.1:7402", "--metrics=0.0.0.0:7492", "--peer-listen=127.0.0.1:0"]
    volumes: ["node-3:/var/lib/rankband", "archive:/var/lib/rankband-archive"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7492/readyz')"]

  # No node is ready before this has run. Running it again changes nothing.
  init:
    <<: *rankband
    depends_on: [node-1, node-2, node-3]
    command: [cluster, init, "--address=127.0.0.1:7400", --wait-for=3, --timeout=300]

  console:
    <<: *rankband
    restart: unless-stopped
    depends_on:
      init: {condition: service_completed_successfully}
    command: [console, "--listen=0.0.0.0:7480", "--address=127.0.0.1:7400,127.0.0.1:7401,127.0.0.1:7402", --insecure]

volumes:
  etcd:
  node-1:
  node-2:
  node-3:
  archive:
