// Sends files in parts, each when the last was received: Jupyter silently drops a message of over 10 MB.

const PART_BYTES = 4 * 2 ** 20;

export default {
  render({ model, el }) {
    const button = Object.assign(document.createElement("button"), { textContent: "Upload" });
    button.className = "jupyter-button widget-button gpubio-button gpubio-upload";
    button.title = "Copies a file from your computer into the folder gpubio-uploads, beside this notebook.";
    const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
    input.multiple = model.get("multiple");
    button.onclick = () => input.click();

    const sent = async (file, completes) => {
      for (let start = 0, last = false; !last; start += PART_BYTES) {
        const part = await file.slice(start, start + PART_BYTES).arrayBuffer();
        last = start + PART_BYTES >= file.size;
        const answer = new Promise((resolve) => model.on("msg:custom", resolve));
        model.send({ name: file.name, start, last, completes: last ? completes : [] }, undefined, [part]);
        const { received } = await answer;
        model.off("msg:custom");
        if (!received) return false;
        button.textContent = `${Math.floor((100 * start) / (file.size || 1))}%`;
      }
      return true;
    };

    // Run would take the file from before. Held back here and not by Python, which never hears of a closed page.
    const setBusy = (isBusy) => {
      button.disabled = isBusy;
      const app = el.closest(".gpubio-app");
      if (app) app.querySelector(".gpubio-run").inert = Boolean(app.querySelector(".gpubio-upload:disabled"));
    };

    input.onchange = async () => {
      const files = [...input.files];
      setBusy(true);
      for (const file of files) {
        if (!(await sent(file, file === files.at(-1) ? files.map(({ name }) => name) : []))) break;
      }
      button.textContent = "Upload";
      setBusy(false);
      input.value = "";
    };
    el.append(button, input);
  },
};
