export default {
  render({ model, el }) {
    const draw = () => (el.innerHTML = model.get("html"));
    el.classList.add("gpubio-tappable");
    el.onclick = ({ target }) => {
      const row = target.closest("tr")?.rowIndex;
      if (row) model.send({ row: row - 1 });
    };
    model.on("change:html", draw);
    draw();
    return () => model.off("change:html", draw);
  },
};
