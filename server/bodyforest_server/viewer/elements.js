// Making the page's elements. Names come from users, so they only ever go in as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A line of a list: a mark in a colour, and then plain text. */
export const item = (mark, colour, text) => element("li", {}, element("b", { style: `color: ${colour}` }, mark), text);

/** Shows the element with this text, or hides it if there is none. Screen readers hear only of a change. */
export function say(where, text) {
  if (where.textContent !== text) where.textContent = text;
  where.hidden = !text;
}
