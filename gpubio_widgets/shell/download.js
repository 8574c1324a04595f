// Asks the kernel for the file at the click, so it always holds what is on screen.

export default {
  render({ model, el }) {
    const button = Object.assign(document.createElement("button"), { textContent: `↓ ${model.get("label")}` });
    button.className = "jupyter-button widget-button gpubio-button";
    const view = Math.random();
    button.onclick = () => model.send({ view });
    const save = (message, buffers) => {
      if (message.view !== view) return;
      const href = URL.createObjectURL(new Blob(buffers));
      Object.assign(document.createElement("a"), { href, download: message.name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    };
    model.on("msg:custom", save);
    el.append(button);
    return () => model.off("msg:custom", save);
  },
};
