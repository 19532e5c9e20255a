// Building the page. Strings become text nodes or attribute values, never markup.

export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
export const field = (id) => /** @type {HTMLInputElement} */ (byId(id));
export const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
export const around = (event, selector) => /** @type {HTMLElement | null} */ (event.target.closest(selector));
export const DATA = JSON.parse(byId("data").textContent);

export const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export function fill(made, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children.flat());
  return made;
}

const fourDigits = (value) => (Math.abs(value) >= 1e4 ? value.toFixed(0) : String(Number(value.toPrecision(4))));
export const shown = (value) => (typeof value === "number" ? fourDigits(value) : String(value ?? ""));
export const distinct = (rows, key) => [...new Set(rows.map((row) => row[key]))];

byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
