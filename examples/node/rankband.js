// Calls rankband with nothing but its public .proto file.

import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const PROTO = new URL("../../protos/rankband_protos/v1/leaderboard.proto", import.meta.url);
const DEADLINE_MS = 10_000; // Enough for a failover.
const ATTEMPTS = 4;
const PASSING = [
  grpc.status.UNAVAILABLE,
  grpc.status.DEADLINE_EXCEEDED,
  grpc.status.RESOURCE_EXHAUSTED,
];

// A JavaScript number rounds above 2^53, so 64-bit fields stay strings.
const definition = protoLoader.loadSync(fileURLToPath(PROTO), {
  longs: String,
  enums: String,
  defaults: true,
});
const { LeaderboardService } = grpc.loadPackageDefinition(definition).rankband.v1;

/** Returns `call(method, request)`. It tries again, so every submit needs a match id. */
export function connect(address, { token, caFile } = {}) {
  const credentials = caFile
    ? grpc.credentials.createSsl(readFileSync(caFile))
    : grpc.credentials.createInsecure();
  const client = new LeaderboardService(address, credentials, {
    "grpc.enable_http_proxy": 0,
    "grpc.max_reconnect_backoff_ms": 1000,
  });
  const metadata = new grpc.Metadata();
  if (token) {
    if (!caFile) throw new Error("a token needs TLS: set RANKBAND_CA");
    metadata.set("authorization", `Bearer ${token}`);
  }

  return async function call(method, request) {
    const send = promisify(client[method]).bind(client);
    for (let attempt = 1; ; attempt++) {
      try {
        return await send(request, metadata, { deadline: Date.now() + DEADLINE_MS });
      } catch (error) {
        if (attempt === ATTEMPTS || !PASSING.includes(error.code)) throw error;
        await sleep(250 * 2 ** attempt);
      }
    }
  };
}
