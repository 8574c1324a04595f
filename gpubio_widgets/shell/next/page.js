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

export default {
  render({ model }) {
    const hasBokeh = () => window.Bokeh?.version === model.get("version");
    const receive = async (_, buffers) => {
      if (!hasBokeh()) await (window.gpubioBokeh ??= install(buffers[0]));
      model.send({ has_bokeh: true });
    };
    model.on("msg:custom", receive);
    model.send({ has_bokeh: hasBokeh() });
    return () => model.off("msg:custom", receive);
  },
};
