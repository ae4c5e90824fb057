// A game server that counts kills. docs/guides/grpc.md shows how to run it.
// It believes every result, so it listens only on loopback: a real one decides results itself.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";

import grpc from "@grpc/grpc-js";

import { connect } from "./rankband.js";

const LEADERBOARD = "node-kills";
const BODY_BYTES = 4096;
const HTTP_STATUS = {
  [grpc.status.INVALID_ARGUMENT]: 400,
  [grpc.status.ALREADY_EXISTS]: 409,
  [grpc.status.FAILED_PRECONDITION]: 422,
};

const { RANKBAND_ADDRESS = "127.0.0.1:7400", RANKBAND_TOKEN, RANKBAND_CA } = process.env;
const { PORT = 8080 } = process.env;
const call = connect(RANKBAND_ADDRESS, { token: RANKBAND_TOKEN, caFile: RANKBAND_CA });
const board = { leaderboard: LEADERBOARD };

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const routes = {
  async "POST /results"(request) {
    const { player, kills, matchId } = await readResult(request);
    const { receipt, cut } = await call("Submit", {
      leaderboard: LEADERBOARD,
      submission: { player, score: kills, matchId },
    });
    // With the submit's cut, the rank includes it even if another node answers.
    const { standing } = await call("Rank", { board, player, options: { minCut: cut } });
    return { status: receipt.status, entry: standing && shown(standing.entry) };
  },

  async "GET /top"() {
    const { page } = await call("Top", { board, size: 10 });
    return page.entries.map(shown);
  },

  async "GET /rank"(request, query) {
    const { standing } = await call("Rank", { board, player: query.get("player") });
    if (!standing) throw new Refusal(404, "this player has no entry");
    return { ...shown(standing.entry), total: Number(standing.total) };
  },
};

function shown({ rank, player, score }) {
  return { rank: Number(rank), player, kills: score };
}

async function readResult(request) {
  if (!(Number(request.headers["content-length"]) <= BODY_BYTES)) {
    throw new Refusal(413, `a result needs a Content-Length of at most ${BODY_BYTES}`);
  }
  const result = await json(request).catch(() => null);
  if (["player", "kills", "matchId"].some((field) => typeof result?.[field] !== "string")) {
    throw new Refusal(400, "a result is a JSON object with the strings player, kills and matchId");
  }
  return result;
}

async function answer(request) {
  try {
    const { pathname, searchParams } = new URL(request.url, "http://localhost");
    const route = routes[`${request.method} ${pathname}`];
    if (!route) throw new Refusal(404, `try ${Object.keys(routes).join(", ")}`);
    return [200, await route(request, searchParams)];
  } catch (error) {
    const status = error.status ?? HTTP_STATUS[error.code] ?? 503;
    return [status, { error: error.details ?? error.message }];
  }
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request);
  response.writeHead(status, { "content-type": "application/json" });
  response.end(JSON.stringify(body) + "\n");
});

try {
  await call("CreateLeaderboard", { definition: { name: LEADERBOARD, keep: "KEEP_SUM" } });
} catch (error) {
  console.error(`cannot create ${LEADERBOARD} at ${RANKBAND_ADDRESS}: ${error.details}`);
  process.exit(1);
}
server.listen(PORT, "127.0.0.1", () => console.log(`ready 127.0.0.1:${server.address().port}`));
