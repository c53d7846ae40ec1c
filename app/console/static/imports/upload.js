// The import card: file selection, preview, confirmation and report.

import { session, uploadFiles } from "../api.js";
import { createIcon } from "../components/icons.js";
import { renderCard } from "../components/layout.js";
import { createProgressBar, renderNotice } from "../components/notices.js";
import { h, setChildren } from "../dom.js";
import { formatList } from "../format.js";
import { renderInterruption } from "./interruption.js";
import { createImportOptions, formatOption } from "./options.js";
import { renderImportError, renderImportPreview, renderImportReport } from "./report.js";

const MAX_NAMED_FILES = 3;

let uploadController = null; // the AbortController of the upload in progress

// Leaving would stop an import halfway.
addEventListener("beforeunload", (event) => uploadController && event.preventDefault());
session.addEventListener("beforesignout", (event) => {
  if (uploadController && !confirm("A file is being read. Stop it and sign out?"))
    event.preventDefault();
});
session.addEventListener("signout", () => uploadController?.abort());

/** The card announces stored rows with a bubbling "imported" event. */
export function createUploadCard() {
  let pendingFiles = []; // chosen, and not stored yet
  const [status, report] = [h("div.stack"), h("div.stack")];
  const options = createImportOptions(previewImport);
  const input = h("input", {
    type: "file",
    multiple: true,
    onchange: () => selectFiles([...input.files]),
  });
  const hint = h("span.muted", "CSV, Excel, JSON or Parquet, also gzipped or in a zip");
  const ondragover = (event) => event.preventDefault();
  const ondrop = (event) => {
    event.preventDefault();
    if (!uploadController) selectFiles([...event.dataTransfer.files]);
  };
  const prompt = h("strong", "Drop files here, or browse");
  const dropZone = h(
    "label.drop-zone",
    { ondragover, ondrop },
    input,
    createIcon("upload"),
    prompt,
    hint,
  );

  function selectFiles(files) {
    if (!files.length) return;
    input.value = ""; // or choosing the same file again would not be a change
    pendingFiles = files; // the options stay, since this is often the same file, corrected
    previewImport();
  }

  function resetUpload() {
    pendingFiles = [];
    options.reset(); // they describe those files, and could misread the next ones
    setChildren(status);
    setChildren(report);
  }

  /** The options are below the report, so their result could otherwise appear out of view. */
  function showStatus(content) {
    setChildren(status, content).scrollIntoView({ block: "nearest" });
  }

  async function previewImport() {
    if (uploadController) return;
    if (!pendingFiles.length) return showStatus(renderNotice("info", "Choose the files to read."));
    const optionPairs = options.getQuery();
    try {
      setChildren(
        report,
        renderImportPreview(
          formatNames(pendingFiles),
          await sendFiles([...optionPairs, ["dry_run", true]]),
        ),
      );
    } catch (error) {
      return showError(error);
    }
    // What is stored is what was shown, so other options need another preview.
    const confirmImport = () =>
      String(options.getQuery()) === String(optionPairs) ? runImport(optionPairs) : previewImport();
    const buttons = [
      h("button.button", { onclick: resetUpload }, "Cancel"),
      h("button.button.primary", { onclick: confirmImport }, "Import"),
    ];
    const optionText = optionPairs
      .map(([name, value]) => `${formatOption(name)} ${value}`)
      .join(" ");
    const text = [
      "Nothing has been stored yet.",
      optionText && [" Read with ", h("code", optionText)],
    ];
    showStatus(renderNotice("info", text, h("div.inline", buttons)));
  }

  async function runImport(optionPairs) {
    const importId = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const onSettled = () => dropZone.dispatchEvent(new Event("imported", { bubbles: true }));
    let lastProgress = {};
    try {
      const query = [...optionPairs, ["import_id", importId]];
      const stored = await sendFiles(query, (progress) => (lastProgress = progress));
      const name = formatNames(pendingFiles);
      resetUpload();
      setChildren(report, renderImportReport(name, stored));
      onSettled();
    } catch (error) {
      if (isClientError(error)) return showError(error);
      const reason =
        error.name === "AbortError"
          ? "The import was stopped"
          : `The import was cut off: ${error.message}`;
      const onRetry = () => runImport(optionPairs);
      showStatus(renderInterruption(importId, lastProgress, { reason, onRetry, onSettled }));
    }
  }

  function showError(error) {
    if (error.name === "AbortError")
      return showStatus(renderNotice("neutral", "Stopped. Nothing was stored."));
    if (error.status === 422) options.open = true;
    showStatus(renderImportError(formatNames(pendingFiles), error, previewImport));
  }

  async function sendFiles(query, onCounts) {
    uploadController = new AbortController();
    const { signal } = uploadController;
    const bar = createProgressBar("Import");
    const onProgress = ({ stage, done, ...counts }) => {
      bar.update(`${formatNames(pendingFiles)}: ${stage}`, done);
      onCounts?.(counts);
    };
    onProgress({ stage: "sending", done: null });
    input.disabled = true;
    setChildren(report);
    showStatus(
      renderNotice(
        "info",
        bar,
        h("button.button", { onclick: () => uploadController.abort() }, "Stop"),
      ),
    );
    try {
      return await uploadFiles(pendingFiles, query, { onProgress, signal });
    } finally {
      uploadController = null;
      input.disabled = false;
    }
  }

  const summary =
    "Events, ratings, items or users. Files that you choose together are read as one set. " +
    "You see how they are read before anything is stored.";
  return renderCard({ title: "Import files", summary }, dropZone, report, status, options);
}

/** After any other failure, such as a proxy's 502, some rows may be stored. */
function isClientError({ status }) {
  return status >= 400 && status < 500;
}

function formatNames(files) {
  return files.length > MAX_NAMED_FILES
    ? `${files.length} files`
    : formatList(files.map(({ name }) => name));
}
