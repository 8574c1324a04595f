// Asks the kernel for the file at the click, so it always holds what is on screen.

export default {
  render({ model, el }) {
    const button = document.createElement("button");
    button.className = "jupyter-button widget-button gpubio-button";
    const draw = () => {
      button.disabled = model.get("is_waiting");
      button.textContent = `↓ ${model.get("label")}${button.disabled ? " (waiting…)" : ""}`;
    };
    const view = Math.random();
    button.onclick = () => model.send({ view });
    const save = (message, buffers) => {
      if (message.view !== view) return;
      const href = URL.createObjectURL(new Blob(buffers));
      Object.assign(document.createElement("a"), { href, download: message.name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
    model.on("msg:custom", save);
    model.on("change:is_waiting", draw);
    draw();
    el.append(button);
    return () => {
      model.off("msg:custom", save);
      model.off("change:is_waiting", draw);
    };
  },
};
