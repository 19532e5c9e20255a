// Building the page. Strings become text nodes or attribute values, never markup.

const DATA = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children.flat());
  return made;
}

const fourDigits = (value) => (Math.abs(value) >= 1e4 ? value.toFixed(0) : String(Number(value.toPrecision(4))));
const shown = (value) => (typeof value === "number" ? fourDigits(value) : String(value ?? ""));
const distinct = (rows, key) => [...new Set(rows.map((row) => row[key]))];

byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
