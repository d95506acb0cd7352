const headings = [...document.querySelectorAll("th")];
const body = document.querySelector("tbody");
headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const descending = heading.ariaSort !== "descending";
  const compare = (a, b) => "key" in a.dataset
    ? a.dataset.key - b.dataset.key
    : a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
  headings.forEach((other) => { other.ariaSort = null; });
  heading.ariaSort = descending ? "descending" : "ascending";
  body.append(...[...body.rows].sort(
    (a, b) => (descending ? -1 : 1) * compare(a.cells[column], b.cells[column])));
}));
