// Gives a page BokehJS, from the kernel and only if it lacks it, then tells Python that plots can be drawn.
// Nothing is fetched from the network, and nothing large is saved with the notebook.

async function install(buffer) {
  const script = document.createElement("script");
  script.src = URL.createObjectURL(new Blob([buffer], { type: "text/javascript" }));
  await new Promise((loaded) => {
    script.onload = loaded;
    document.head.append(script);
  });
}

// Cells above may still grow, and JupyterLab may still be on its way to the last cell, so this keeps watch a while.
function keepInSight(app) {
  const events = ["wheel", "keydown", "pointerdown", "touchstart"];
  const timer = setInterval(() => {
    const { top, bottom } = app.getBoundingClientRect();
    if (top > innerHeight / 2 || bottom < innerHeight / 2) app.scrollIntoView({ block: "start" });
  }, 200);
  const stop = () => {
    clearInterval(timer);
    for (const name of events) removeEventListener(name, stop, true);
  };
  for (const name of events) addEventListener(name, stop, true);
  setTimeout(stop, 3000);
}

export default {
  render({ model, el }) {
    const hasBokeh = () => window.Bokeh?.version === model.get("version");
    const receive = async (_, buffers) => {
      if (!hasBokeh()) await (window.gpubioBokeh ??= install(buffers[0]));
      model.send({ has_bokeh: true });
    };
    const reveal = () => {
      if (!model.get("wants_to_be_seen")) return;
      const app = el.closest(".gpubio-app");
      if (!app) return setTimeout(reveal, 200); // a view is rendered before it is put in its place
      model.set("wants_to_be_seen", false);
      model.save_changes();
      keepInSight(app);
    };
    model.on("msg:custom", receive);
    model.on("change:wants_to_be_seen", reveal);
    reveal();
    model.send({ has_bokeh: hasBokeh() });
    return () => {
      model.off("msg:custom", receive);
      model.off("change:wants_to_be_seen", reveal);
    };
  },
};
