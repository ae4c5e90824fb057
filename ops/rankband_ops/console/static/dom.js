// Making elements. A string only ever becomes a text node or an attribute's value.

const UNSEEN = /(?! )[\p{C}\p{Z}]/gu;

// What could hide in a name, or turn its neighbours around, is spelled as an escape.
const visible = (text) =>
  text.replace(UNSEEN, (each) => `\\u{${each.codePointAt(0).toString(16)}}`);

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

// Gives `parent` these children, but keeps the nodes that are the same, so that a live update does
// not take away a click, the focus or a selection. A kept node keeps its listeners too: whatever a
// listener depends on must be in an attribute.
export function show(parent, ...children) {
  const fresh = nodesOf(children);
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else if (node instanceof Element) show(old, [...node.childNodes]);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}
