// Making elements. A string only ever becomes a text node or an attribute's value.

// Emoji and some scripts are held together by invisible characters, and so are matched first.
const JOINED = String.raw`\p{RGI_Emoji}|(?<=[\p{sc=Arab}\p{sc=Deva}])[\u200c\u200d](?=\p{L})`;
const UNSEEN = new RegExp(String.raw`${JOINED}|(?![ \u3000])([\p{C}\p{Z}])`, "gv");

export const escaped = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;

// What could hide in a name, or turn its neighbours around, is spelled as an escape.
const visible = (text) => text.replace(UNSEEN, (all, unseen) => (unseen ? escaped(unseen) : all));

const nodesOf = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(visible(String(child)))));

// h("td.number", {title: "…"}, children…). The attributes are optional.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

// A link such as "Next" stays the same element wherever it leads, and so keeps the focus.
function relink(link, fresh) {
  if (fresh.hasAttribute("href")) link.setAttribute("href", fresh.getAttribute("href"));
  else link.removeAttribute("href");
}

// Gives `parent` these children, but keeps the nodes that are the same, so that a live update does
// not take away a click, the focus or a selection. A kept node keeps its listeners too: whatever a
// listener depends on must be in an attribute.
export function show(parent, ...children) {
  const fresh = nodesOf(children);
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (old?.matches?.("a[data-key]") && old.dataset.key === node.dataset?.key) relink(old, node);
    if (!old) parent.append(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (node instanceof Element) show(old, [...node.childNodes]);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}
