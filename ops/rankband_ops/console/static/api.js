// Calls to the console's server. The token stays in this tab, and goes along with every call.

const TOKEN = "token";

// `status` is HTTP's, or 0 if the console's server did not answer.
export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isOutage() {
    return this.status === 0 || this.status === 503;
  }
}

export const token = () => sessionStorage.getItem(TOKEN) ?? "";
export const setToken = (secret) => sessionStorage.setItem(TOKEN, secret);

export async function call(name, given = {}, signal = undefined) {
  const headers = { "Content-Type": "application/json" };
  if (token()) headers.Authorization = `Bearer ${token()}`;
  let response, answer;
  try {
    const body = JSON.stringify(given);
    response = await fetch(`api/${name}`, { method: "POST", headers, body, signal });
    answer = await response.json();
  } catch {
    if (signal?.aborted) throw new Failure(0, "the call was stopped");
    throw new Failure(0, "the console's server does not answer");
  }
  if (!response.ok) throw new Failure(response.status, answer.error);
  return answer;
}

const sleepers = new Set();

// Makes every poll ask again now.
export function refresh() {
  for (const wake of [...sleepers]) wake();
}

document.addEventListener("visibilitychange", refresh);

// Calls until `signal` aborts, `seconds` after each answer. A hidden tab does not ask again.
export async function poll(name, given, seconds, signal, onAnswer, onFailure) {
  while (!signal.aborted) {
    let wake;
    const woken = new Promise((resolve) => sleepers.add((wake = resolve)));
    const outcome = await call(name, given, signal).then(
      (answer) => () => onAnswer(answer),
      (failure) => () => onFailure(failure),
    );
    if (!signal.aborted) outcome();
    if (!document.hidden || signal.aborted) setTimeout(wake, seconds * 1000);
    await woken;
    sleepers.delete(wake);
  }
}
