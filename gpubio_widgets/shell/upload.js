// Sends a file in parts, each when the last was received: Jupyter silently drops a message of over 10 MB.

const PART_BYTES = 4 * 2 ** 20;

export default {
  render({ model, el }) {
    const button = Object.assign(document.createElement("button"), { textContent: "Upload" });
    button.className = "jupyter-button widget-button gpubio-button";
    const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
    button.onclick = () => input.click();
    input.onchange = async () => {
      const [file] = input.files;
      if (!file) return;
      button.disabled = true;
      for (let start = 0, going = true; going; start += PART_BYTES) {
        const part = await file.slice(start, start + PART_BYTES).arrayBuffer();
        const last = start + PART_BYTES >= file.size;
        const answer = new Promise((resolve) => model.on("msg:custom", resolve));
        model.send({ name: file.name, start, last }, undefined, [part]);
        going = (await answer).received && !last;
        model.off("msg:custom");
        button.textContent = `${Math.floor((100 * start) / file.size)}%`;
      }
      Object.assign(button, { textContent: "Upload", disabled: false });
      input.value = "";
    };
    el.append(button, input);
  },
};
