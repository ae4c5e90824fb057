// What is on the screen is in the URL's fragment, so it can be linked to and never reaches a log.

const SCOPE = "scope.";

export const SIZES = [10, 25, 50, 100];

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
    period: history.state?.follows ? "" : text("period"),
    scope: Object.fromEntries(scope),
    start: Math.max(1, Number.parseInt(text("start")) || 1),
    size: SIZES.find((size) => String(size) === text("size")) ?? SIZES[0],
    by: text("by"),
    player: text("player"),
    after: text("after"),
  };
}

export function href({ scope = {}, start = 1, size = SIZES[0], ...rest }) {
  const pairs = [
    ...Object.entries(rest),
    ...Object.entries(scope).map(([key, value]) => [SCOPE + key, value]),
    ["start", start > 1 && start],
    ["size", size !== SIZES[0] && size],
  ];
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

export function go(route) {
  if (href(route) !== location.hash) {
    location.hash = href(route);
  } else {
    history.replaceState(null, ""); // The period that the address names has now been chosen.
    window.dispatchEvent(new HashChangeEvent("hashchange"));
  }
}

// The address names the current period, so a copy of it shows the same board tomorrow. This tab
// knows by its own history that it is to go on to the next period.
export function namePeriod(route, period) {
  const address = href({ ...route, window: period.window, period: period.id });
  if (!route.period && period.id !== "all" && address !== location.hash) {
    history.replaceState({ follows: true }, "", address);
  }
}

// The arguments that name a route's board.
export const boardOf = ({ name, window, period, scope }) => ({ name, window, period, scope });
