// What the OHIF build in MONAI Label 0.8.5 lacks: a brush, a way to submit, and the server's errors.
(() => {
  const SEGMENTATION = "1"; // the id that MONAI Label's panel gives its segmentation
  const TOOLS = "@ohif/extension-cornerstone.panelModule.panelSegmentationWithTools";
  const tell = (type, message) =>
    window.services?.uiNotificationService.show({ title: "MONAI Label", type, message, duration: 15000 });

  // The panel would otherwise call port 8000, wherever this server listens.
  for (const path of ["/ohif", "/ohif/monai-label"]) {
    document.cookie = `MONAILABEL_SERVER_URL=${location.origin}/; path=${path}`;
  }

  // The panel has one segmentation, on the series that was on show when it connected.
  const OTHER_SERIES = "This mask is of another series. Reload the page, show that series, and then connect.";
  let lastSegmented = null;
  const labelmap = () => window.services.segmentationService.getLabelmapVolume(SEGMENTATION);

  function labelledSeries() {
    const slice = window.cornerstone.cache.getImage(labelmap().imageIds[0]).referencedImageId;
    return window.cornerstone.metaData.get("instance", slice).SeriesInstanceUID;
  }

  const send = XMLHttpRequest.prototype.send;
  XMLHttpRequest.prototype.send = function (...body) {
    this.addEventListener("load", async () => {
      const url = new URL(this.responseURL);
      if (url.pathname.startsWith("/infer/") && this.status === 200) {
        lastSegmented = url.searchParams.get("image");
        // After the panel's own message of success, which would cover this one.
        if (lastSegmented !== labelledSeries()) setTimeout(tell, 500, "error", OTHER_SERIES);
      }
      // The panel says only that a request failed.
      if (this.status !== 400 && this.status !== 502) return;
      const answer = this.responseType === "json" ? JSON.stringify(this.response) : this.response;
      const { detail } = await new Response(answer).json().catch(() => ({}));
      if (detail) tell("error", detail);
    });
    return send.apply(this, body);
  };

  async function submit() {
    const segments = window.services.segmentationService.getSegmentation(SEGMENTATION)?.segments;
    if (!segments) return tell("error", "There is no segmentation to submit. Connect again.");
    const series = labelledSeries();
    if (lastSegmented && lastSegmented !== series) return tell("error", OTHER_SERIES);
    const count = Math.max(...Object.keys(segments).map(Number));
    const names = Array.from({ length: count }, (_, n) => segments[n + 1]?.label ?? `segment ${n + 1}`);
    const form = new FormData();
    form.append("params", JSON.stringify({ label_info: names.map((name) => ({ name })) }));
    const voxels = Uint8Array.from(labelmap().voxelManager.getCompleteScalarDataArray());
    form.append("label", new Blob([voxels]), "label.bin");
    const answer = await fetch(`/datastore/label?image=${series}`, { method: "PUT", body: form });
    if (answer.ok) tell("success", "The label is stored as a DICOM-SEG.");
    else tell("error", (await answer.json()).detail);
  }

  function addControls() {
    const tabs = document.querySelector(".monaiLabelPanel .tabs");
    if (!tabs || document.getElementById("submit-label")) return;
    const button = Object.assign(document.createElement("button"), {
      id: "submit-label",
      textContent: "Submit Label",
      onclick: async () => {
        button.disabled = true;
        await submit().catch((error) => tell("error", `The label was not stored: ${error.message}`));
        button.disabled = false;
      },
    });
    button.style.cssText = "width: 100%; margin: 6px 0; padding: 4px; border-radius: 4px; background: lightblue";
    tabs.before(button);
    lastSegmented = null;
    addBrushes();
  }

  function addBrushes() {
    const { panelService, toolbarService } = window.services;
    const items = ["Brush", "Eraser"].map((id) => {
      const toolNames = [`Circular${id}`, `Sphere${id}`];
      const resize = { commandName: "setBrushSize", commandOptions: { toolNames } };
      const radius = { name: "Radius (mm)", type: "range", min: 0.5, max: 50, step: 0.5, value: 5, commands: resize };
      const values = [{ value: toolNames[0], label: "Circle" }, { value: toolNames[1], label: "Sphere" }];
      const shape = { name: "Shape", type: "radio", value: toolNames[0], values, commands: "setToolActiveToolbar" };
      const options = [{ id: `${id}-radius`, ...radius }, { id: `${id}-shape`, ...shape }];
      const evaluate = { name: "evaluate.cornerstone.segmentation", toolNames };
      return { id, label: id, icon: `icon-tool-${id.toLowerCase()}`, evaluate, options };
    });
    // The mode lists buttons that it never defines, and the panel would crash on them.
    toolbarService.clearButtonSection("segmentationToolbox");
    toolbarService.addButtons([{ id: "Brushes", uiType: "ohif.buttonGroup", props: { groupId: "Brushes", items } }]);
    toolbarService.createButtonSection("segmentationToolbox", ["Brushes"]);
    // On the left, because MONAI Label's panel forgets its server whenever it is hidden.
    const left = panelService.PanelPosition.Left;
    if (!panelService.getPanels(left).some(({ id }) => id === TOOLS)) panelService.addPanel(left, TOOLS);
  }

  new MutationObserver(addControls).observe(document, { childList: true, subtree: true });
})();
