// The user's place on the page, which a new drawing of the same view must not take away.

const keyed = (root) => [...root.querySelectorAll("[data-key]")];

// Returns a function that puts the scrolling, the focus and what was typed back.
export function savePlace(root) {
  const { scrollX, scrollY } = window;
  const focused = document.activeElement;
  const scrolled = [...root.querySelectorAll(".scroll, .long")].map((element) => {
    const { scrollLeft, scrollTop } = element;
    return () => Object.assign(element, { scrollLeft, scrollTop });
  });
  const typed = keyed(root).filter((each) => each.matches("input") && each.value !== each.defaultValue);
  const twinOf = (old) =>
    old.isConnected ? old : keyed(root).find((each) => each.dataset.key === old.dataset.key);
  return () => {
    for (const old of typed) {
      const input = twinOf(old);
      if (input?.defaultValue === old.defaultValue) input.value = old.value;
    }
    const target = focused && twinOf(focused);
    target?.focus({ preventScroll: true });
    if (target?.type === "text") target.setSelectionRange(focused.selectionStart, focused.selectionEnd);
    for (const restore of scrolled) restore();
    window.scrollTo(scrollX, scrollY);
  };
}

// Scrolls to an element, unless its upper part is in view.
export function reveal(element) {
  const top = element?.getBoundingClientRect().top ?? 0;
  if (top < 0 || top > window.innerHeight - 150) element.scrollIntoView();
}
