for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => {
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

    const body = header.closest("table").tBodies[0];
    if (!body) return;
    const compare = (a, b) => {
      if (!("value" in a.dataset)) return sign * a.textContent.localeCompare(b.textContent);
      // Cells with no number go last, whichever way the rest are sorted.
      return !a.dataset.value - !b.dataset.value || sign * (a.dataset.value - b.dataset.value);
    };
    const column = header.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
  });
}

for (const button of document.querySelectorAll(".more")) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-expanded", button.closest(".card").classList.toggle("whole"));
  });
}
