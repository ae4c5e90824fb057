// Calls rankband with nothing but its public .proto file and its service config.

import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const API = new URL("../../protos/rankband_protos/v1/", import.meta.url);
const PROTO = new URL("leaderboard.proto", API);
const SERVICE_CONFIG = readFileSync(new URL("service_config.json", API), "utf8");
const DEADLINE_MS = 15_000; // For all of a call's attempts. It is enough for a failover.

// A JavaScript number rounds above 2^53, so 64-bit fields stay strings.
const definition = protoLoader.loadSync(fileURLToPath(PROTO), {
  longs: String,
  enums: String,
  defaults: true,
});
const { LeaderboardService } = grpc.loadPackageDefinition(definition).rankband.v1;

/**
 * Returns `call(method, request)`. gRPC repeats a call at another node, so every submit needs a
 * match id. `address` is a name that resolves to all nodes, or IPv4 addresses joined by commas.
 */
export function connect(address, { token, caFile } = {}) {
  const target = address.includes(",") ? `ipv4:${address}` : address;
  const credentials = caFile
    ? grpc.credentials.createSsl(readFileSync(caFile))
    : grpc.credentials.createInsecure();
  const client = new LeaderboardService(target, credentials, {
    "grpc.service_config": SERVICE_CONFIG,
    // A node that is frozen or cut off closes no connection, so only a ping finds it out.
    "grpc.keepalive_time_ms": 5000,
    "grpc.keepalive_timeout_ms": 3000,
    "grpc.enable_http_proxy": 0,
    "grpc.max_reconnect_backoff_ms": 1000,
  });
  const metadata = new grpc.Metadata();
  if (token) {
    if (!caFile) throw new Error("a token needs TLS: set RANKBAND_CA");
    metadata.set("authorization", `Bearer ${token}`);
  }

  return (method, request) =>
    promisify(client[method]).call(client, request, metadata, { deadline: Date.now() + DEADLINE_MS });
}
