// A table that reports which cell was tapped. The headings are row -1.

export default {
  render({ model, el }) {
    const draw = () => (el.innerHTML = model.get("html"));
    el.classList.add("gpubio-tappable");
    el.onclick = ({ target }) => {
      const cell = target.closest("td, th");
      if (cell) model.send({ row: cell.parentElement.rowIndex - 1, column: cell.cellIndex });
    };
    model.on("change:html", draw);
    draw();
    return () => model.off("change:html", draw);
  },
};
