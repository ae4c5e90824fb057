// What is on the screen is in the URL's fragment, so it can be linked to and never reaches a log.

const SCOPE = "scope.";

export function currentRoute() {
  const pairs = [...new URLSearchParams(location.hash.slice(1))];
  const scope = pairs
    .filter(([key, value]) => key.startsWith(SCOPE) && value)
    .map(([key, value]) => [key.slice(SCOPE.length), value]);
  const given = new Map(pairs);
  const text = (key) => given.get(key) ?? "";
  return {
    view: text("view"),
    name: text("name"),
    window: text("window"),
    period: text("period"),
    scope: Object.fromEntries(scope),
    start: Math.max(1, Number.parseInt(text("start")) || 1),
    player: text("player"),
    after: text("after"),
  };
}

export function href({ scope = {}, start = 1, ...rest }) {
  const pairs = [
    ...Object.entries(rest),
    ...Object.entries(scope).map(([key, value]) => [SCOPE + key, value]),
    ["start", start > 1 && start],
  ];
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

export function go(route) {
  location.hash = href(route);
}

// The arguments that name a route's board.
export const boardOf = ({ name, window, period, scope }) => ({ name, window, period, scope });
